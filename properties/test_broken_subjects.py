"""A property that can't fail says nothing. Each is run here on a subject that breaks its claim."""

import inspect
import operator
import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from hypothesis import Phase, given, is_hypothesis_test, settings
from hypothesis.errors import FailedHealthCheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import ShapeProp

import fxgen
from fxlab import tracing
from fxlab.passes import fold_constants, insert_runtime_asserts, propagate_shapes, split_constants
from properties import test_asserts as asserts
from properties import test_folding as folding
from properties import test_shapes as shapes
from properties import test_tracing as tracer
from properties import test_tracker as tracker

pytestmark = pytest.mark.filterwarnings("ignore")
ASSERT = torch.ops.aten._assert_scalar.default


def run(test, programs, subject, **options):
    """Runs a property's body on another subject, which is its first parameter. Nothing is shrunk."""
    body = test.hypothesis.inner_test
    options[next(iter(inspect.signature(body).parameters))] = subject

    @settings(max_examples=100, phases=[Phase.generate], derandomize=True)
    @given(programs)
    def holds(program):
        body(program=program, device="cpu", **options)

    holds()


def folds_slightly_wrong(gm):
    result = fold_constants(gm)
    for name in result.buffers.values():
        if (buffer := gm.get_buffer(name)).is_floating_point():
            buffer.copy_(buffer.double() + 0.01)
    return result


def folds_one_step(gm):
    return fold_constants(gm, constraint_fn=lambda node: all(n.op == "get_attr" for n in node.all_input_nodes))


def splits_off_other_weights(gm):
    with torch.no_grad():
        for weight in gm.parameters():
            weight.add_(0.01)
    return split_constants(gm)


def splits_for_good(gm):
    main = split_constants(gm)
    main.refresh = lambda: None
    return main


def with_changed_metadata(change):
    def propagate(gm, args, mode):
        propagate_shapes(gm, args, mode=mode)
        for node in folding.calls(gm):
            if hasattr(meta := node.meta.get("tensor_meta"), "shape"):
                node.meta["tensor_meta"] = meta._replace(**change(meta))

    return propagate


assumes_contiguity = with_changed_metadata(lambda meta: {"stride": torch.empty(meta.shape).stride()})
freezes_sizes = with_changed_metadata(
    lambda meta: {"shape": [n.node.hint if isinstance(n, torch.SymInt) and n.node.hint else n for n in meta.shape]}
)


def propagates_by_running(gm, args, mode):
    ShapeProp(gm).propagate(*args)


def inserts_then(change):
    def insert(gm):
        insert_runtime_asserts(gm)
        for node in gm.graph.find_nodes(op="call_function", target=ASSERT)[-1:]:
            change(node)
        gm.recompile()

    return insert


def duplicate(node):
    with node.graph.inserting_after(node):
        node.graph.node_copy(node)


rejects_everything = inserts_then(lambda node: node.update_arg(0, False))
drops_an_assert = inserts_then(lambda node: node.graph.erase_node(node))
adds_an_assert_each_time = inserts_then(duplicate)


def drops_checks_on_input_sizes(gm):
    insert_runtime_asserts(gm)
    for node in gm.graph.find_nodes(op="call_function", target=ASSERT):
        if node.args[0].meta["val"].node.has_hint():
            gm.graph.erase_node(node)
    gm.recompile()


def asserts_strict_bounds(gm):
    insert_runtime_asserts(gm)
    for node in gm.graph.find_nodes(op="call_function", target=operator.le):
        node.target = operator.lt
    gm.recompile()


def traces_then(change):
    def trace(net, args, **options):
        traced = tracing.trace(net, args, **options)
        for node in list(traced.graph.nodes):
            change(node)
        traced.recompile()
        return traced

    return trace


def drop_check(node):
    if "check" in node.name:
        node.graph.erase_node(node)


def traces_at_one_size(net, args, **options):
    return make_fx(net, _error_on_data_dependent_ops=False)(*args).forward


def traces_by_position(net, args):
    traced = tracing.trace(net, args)
    return lambda *args, **kwargs: traced(*args, *kwargs.values())


class ForgetsBackward(tracing.ModuleTracker):
    @property
    def parents(self):
        return {"Global", "Net"} if self.is_bw else super().parents


@contextmanager
def reseeds_in_every_module():
    hook = torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: torch.manual_seed(1) and None)
    with hook, tracing.ModuleTracker() as inner:
        yield inner


FX = {"ir": "fx"}
BROKEN = [
    (folding.test_folding_keeps_what_the_graph_does, folding.PROGRAMS, folds_slightly_wrong, FX, "values|state"),
    (folding.test_folding_leaves_nothing_to_fold, folding.WITHOUT_WRITES, folds_one_step, FX, r"== \(\)"),
    (folding.test_splitting_keeps_what_the_graph_does, folding.PROGRAMS, splits_off_other_weights, FX, "values"),
    (folding.test_a_refreshed_split_follows_its_weights, folding.PROGRAMS, splits_for_good, {}, "values"),
    (
        shapes.test_recorded_shapes_are_the_real_ones,
        shapes.PROGRAMS,
        assumes_contiguity,
        FX | {"mode": "real"},
        "has stride",
    ),
    (shapes.test_symbolic_sizes_evaluate_rightly_at_other_sizes, shapes.RESIZABLE, freezes_sizes, {}, "has shape"),
    (
        shapes.test_propagation_changes_no_input_buffer_or_random_state,
        shapes.WITH_EFFECTS,
        propagates_by_running,
        {"mode": "real"},
        "Differing items",
    ),
    (asserts.test_asserts_accept_what_eager_accepts, asserts.PROGRAMS, rejects_everything, {}, "the graph raises"),
    (asserts.test_asserts_raise_where_eager_raises, asserts.PROGRAMS, drops_an_assert, {}, "DID NOT RAISE"),
    (asserts.test_asserts_accept_what_eager_accepts, asserts.PROGRAMS, asserts_strict_bounds, {}, "the graph raises"),
    (asserts.test_asserts_raise_where_eager_raises, asserts.PROGRAMS, drops_checks_on_input_sizes, {}, "DID NOT RAISE"),
    (asserts.test_inserting_twice_changes_nothing, asserts.PROGRAMS, adds_an_assert_each_time, {}, "the second run"),
    (
        tracer.test_a_trace_replays_like_eager_on_other_values_and_sizes,
        tracer.PROGRAMS,
        traces_at_one_size,
        {"force_outplace": False},
        "values|structure|error",
    ),
    (
        tracer.test_a_trace_takes_its_arguments_by_keyword_too,
        tracer.PROGRAMS,
        traces_by_position,
        {},
        "values|structure|error",
    ),
    (tracer.test_a_trace_keeps_the_programs_checks, tracer.CHECKED, traces_then(drop_check), {}, "DID NOT RAISE"),
    (
        tracker.test_each_operator_is_charged_to_the_modules_that_ran_it,
        tracker.PROGRAMS,
        ForgetsBackward,
        {"style": "backward"},
        "backward .* is charged to",
    ),
    (
        tracker.test_tracking_changes_no_output_gradient_or_buffer,
        tracker.PROGRAMS,
        reseeds_in_every_module,
        {},
        "not close",
    ),
]


@pytest.mark.parametrize(
    ("test", "programs", "subject", "options", "reason"),
    BROKEN,
    ids=[f"{row[0].__name__}-{row[2].__name__}" for row in BROKEN],
)
def test_the_property_fails(test, programs, subject, options, reason):
    with pytest.raises((AssertionError, pytest.fail.Exception), match=reason):
        run(test, programs, subject, **options)


def test_every_property_has_a_broken_subject():
    modules = (asserts, folding, shapes, tracer, tracker)
    properties = {test for module in modules for test in vars(module).values() if is_hypothesis_test(test)}
    assert properties == {row[0] for row in BROKEN}


def test_a_failure_shrinks_to_the_few_operators_that_it_needs():
    failed = []

    @settings(max_examples=100, derandomize=True)
    @given(folding.PROGRAMS)
    def holds(program):
        try:
            folding.test_folding_keeps_what_the_graph_does.hypothesis.inner_test(
                folds_slightly_wrong, "fx", "cpu", program
            )
        except AssertionError:
            failed.append(len(program))
            raise

    with pytest.raises(AssertionError):
        holds()
    assert failed[0] >= 12 and failed[-1] <= 3


def test_a_copied_file_runs_in_another_project(tmp_path):
    shutil.copy(asserts.__file__, tmp_path)
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--hypothesis-profile", "fxlab-quick", "-k", "twice"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    assert ("2 passed" if torch.cuda.is_available() else "1 passed, 1 skipped") in ran.stdout


def test_a_subject_that_does_nothing_gives_no_evidence():
    def folds_nothing(gm):
        return SimpleNamespace(folded=())

    with pytest.raises(FailedHealthCheck, match="filter"):
        run(folding.test_folding_keeps_what_the_graph_does, fxgen.programs(max_ops=1), folds_nothing, ir="fx")
