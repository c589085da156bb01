"""Passes at Inductor's hooks, and backward compilers."""

import runpy
from dataclasses import replace
from functools import partial
from unittest import mock

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import config
from torch._inductor.pattern_matcher import PatternMatcherPass
from torch._inductor.virtualized import V
from torch.nn import functional

import fxlab
from fxgen.importing import import_module
from fxgen.strategies import make_settings
from fxlab.hosts.inductor.recording import record_aten
from fxlab.judge.verdict import Status
from fxlab.known.catalogue import CATALOGUE
from fxlab.known.matching import reproduces
from fxlab.scripts.script import Script
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from tests.engine import inductor_passes as passes
from tests.engine.inductor_passes import scaled, written_through_dropout

torch.fx.wrap("scaled")
torch.fx.wrap("written_through_dropout")
aten = torch.ops.aten
STAGES = ("pre-grad", "joint", "post-grad", "backward")


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


def case_of(subject, function, ir=None, sketch=False, **options):
    plan = make_plan(subject, CheckOptions(ir=ir, **options))
    program, _ = import_module(Calls(function), (torch.ones(2, 4), torch.ones(2, 4)), make_settings())
    return plan, plan.case(program, plan.irs[0].sketch if sketch else plan.irs[0])


def verdict_of(subject, function, ir=None, **options):
    plan, case = case_of(subject, function, ir, **options)
    return plan.subject.judge(case)


def sine(x, y):
    return torch.sin(x) * y


def add_relu(x, y):
    return torch.relu(x + y)


def gelu(x, y):
    return functional.gelu(x) + y


def scaled_by_three(x, y):
    return scaled(x, 3.0) + y


def attend(x, y):
    return torch.matmul(torch.matmul(x, y.transpose(-2, -1)).div(2.0).softmax(dim=-1), y * 2)


def dead_draw(x, y):
    torch.rand_like(x)
    return torch.randn_like(x) + y


def surroundings(graph):
    fake_mode = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    calls = [str(node.target) for node in graph.nodes if node.op.startswith("call")]
    return fake_mode is not None, type(V.fake_mode).__name__, calls


@pytest.mark.parametrize(
    ("ir", "hook"),
    [
        ("pre-grad", "pre_grad_custom_pass"),
        ("joint", "joint_custom_post_pass"),
        ("post-grad", "post_grad_custom_post_pass"),
    ],
)
def test_a_pass_sees_what_the_real_hook_sees(ir, hook):
    def program(x, y):
        return functional.linear(x.clone(), y).view(4).softmax(0)

    real, ours = [], []

    def stop_after_looking(graph):
        real.append(surroundings(graph))
        raise InterruptedError

    torch._dynamo.reset()
    with config.patch({hook: stop_after_looking}), torch.no_grad(), pytest.raises(Exception, match="InterruptedError"):
        torch.compile(program)(torch.ones(2, 4), torch.ones(2, 4))
    verdict_of(lambda whatever: ours.append(surroundings(whatever)), program, ir)
    assert ours[0] == real[0]


@pytest.mark.parametrize("ir", STAGES)
def test_the_host_is_not_the_finding(ir):
    """AOTAutograd has an idle dropout copy its operand, so the write is lost."""
    if not reproduces(next(known for known in CATALOGUE if known.name == "aot_dropout_copies")):
        pytest.skip("this torch has no such defect")

    def rewrites_harmlessly(graph: torch.fx.Graph):
        with graph.inserting_before(graph.output_node()):
            graph.call_function(torch.ops.aten.zeros.default, ([1],))

    verdict = verdict_of(rewrites_harmlessly, lambda x, y: written_through_dropout(x) * y, ir)
    assert (verdict.status, verdict.mismatch) == (Status.CAPTURE, None)


def test_a_backend_is_not_blamed_for_aot_autograd():
    def no_pass(gm, example_inputs):
        return aot_autograd(fw_compiler=lambda gm, _: make_boxed_func(gm))(gm, example_inputs)

    assert verdict_of(no_pass, dead_draw, "dynamo").status is Status.CAPTURE
    assert verdict_of("aot_eager", dead_draw).mismatch.kind == "randomness"


def test_a_backend_with_a_backward_compiler_answers_for_gradients():
    backend = aot_autograd(fw_compiler=lambda gm, _: make_boxed_func(gm), bw_compiler=passes.zero_gelu_gradient)
    assert verdict_of(backend, gelu, "dynamo").mismatch.kind == "gradients"


def test_a_backend_answers_for_its_own_exceptions_and_not_for_those_of_aot_autograd():
    def raises(gm, example_inputs):
        raise ValueError("the backend's own")

    def verdict_with(forward, program):
        backend = aot_autograd(fw_compiler=forward, bw_compiler=passes.zero_gelu_gradient)
        return verdict_of(backend, program, "dynamo")

    without_a_derivative = verdict_with(lambda gm, _: make_boxed_func(gm), lambda x, y: x // 1 + y)
    assert (without_a_derivative.status, without_a_derivative.mismatch) == (Status.CAPTURE, None)
    assert "the backend's own" in verdict_with(raises, sine).mismatch.message


@pytest.mark.parametrize(
    ("subject", "program", "ir", "kind"),
    [
        (passes.sine_becomes_cosine, sine, "pre-grad", "values"),
        (passes.FuseAddRelu(sign=1), add_relu, None, "values"),
        (passes.sine_is_small, sine, None, "values"),
        (passes.forget_the_factor, scaled_by_three, "post-grad", "values"),
        (passes.cosine_becomes_sine, sine, "joint", "gradients"),
        (passes.raises_on_cosine, sine, "joint", "exception"),
        (passes.zero_gelu_gradient, gelu, "backward", "gradients"),
        (passes.raises_on_cosine, sine, "backward", "exception"),
        (passes.cosine_of_nothing, sine, "backward", "error"),
    ],
)
def test_a_wrong_pass_gets_a_reproducer_that_works(subject, program, ir, kind, tmp_path):
    plan, case = case_of(subject, program, ir)
    verdict = plan.subject.judge(case)
    assert verdict.failed and verdict.mismatch.kind == kind
    script = Script(case, verdict)
    (path := tmp_path / "reproducer.py").write_text(text := script.text("", plan.subject.script(script)))
    assert not script.missing and "import fxlab" not in text and "from fxlab" not in text
    # In this process, since a new one takes ten seconds to load Inductor's patterns.
    with pytest.raises(Exception) as caught:
        runpy.run_path(str(path))["test_reproducer"]()
    expected = verdict.mismatch.raised.type if verdict.mismatch.raised else "AssertionError"
    assert expected in f"{caught.typename} {caught.value}"


@pytest.mark.parametrize(
    ("subject", "program", "ir", "kind"),
    [
        (passes.sine_becomes_cosine, sine, "pre-grad", "values"),
        (passes.FuseAddRelu(sign=1), add_relu, None, "values"),
        (passes.forget_the_factor, scaled_by_three, "post-grad", "values"),
        (passes.cosine_becomes_sine, sine, "joint", "gradients"),
        (passes.zero_gelu_gradient, gelu, "backward", "gradients"),
    ],
)
def test_a_sketch_shows_a_wrong_pass(subject, program, ir, kind):
    plan, case = case_of(subject, program, ir, sketch=True)
    assert plan.subject.judge(replace(case, seed=1)).mismatch.kind == kind


@pytest.mark.parametrize(
    ("ir", "program"), [("pre-grad", attend), ("joint", attend), ("post-grad", attend), ("post-grad", scaled_by_three)]
)
def test_a_sketch_has_the_calls_of_the_real_graph(ir, program):
    seen = []

    def look(graph):
        calls = [node for node in graph.nodes if node.op.startswith("call")]
        seen.append((surroundings(graph)[:2], sorted((str(node.target), *sorted(node.kwargs)) for node in calls)))

    for sketch in (False, True):
        verdict_of(look, program, ir, sketch=sketch, allow=("gradients",))
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("name", "program"),
    [
        ("split-cat", lambda x, y: torch.cat([(parts := torch.split(x, [2, 2], 1))[0], parts[1]], 1) + y),
        ("batch-fusion", lambda x, y: torch.tanh(x) + torch.tanh(y)),
        ("no-ops", lambda x, y: x.repeat(1, 1) + y),
        ("attention", lambda x, y: attend(x.view(1, 2, 2, 2), y.view(1, 2, 2, 2))),
        ("joint-patterns", lambda x, y: x.permute(1, 0).permute(1, 0) + y),
        ("post-grad-patterns", lambda x, y: torch.mm(x, y.t()) + x[:, :2]),
    ],
)
def test_each_family_fires_since_the_host_runs_without_it(name, program):
    verdict = verdict_of(f"inductor-{name}", program)
    assert verdict.fired and verdict.rewritten
    assert verdict.mismatch is None or verdict.mismatch.needs == "a NaN or an infinity"


def test_a_sketch_leaves_a_shared_layer_its_own_weights():
    net = torch.nn.Sequential(layer := torch.nn.Linear(2, 2), layer)
    weights = list(net.parameters())
    record_aten(net, [torch.ones(2)], weights, dict, training=True)
    assert layer.weight is weights[0] and layer.bias is weights[1]


def test_a_family_that_is_off_is_off_after_its_hook_too():
    plan, case = case_of("inductor-no-ops", lambda x, y: x.repeat(1, 1) + y)
    with mock.patch("torch._inductor.fx_passes.post_grad.remove_noop_ops") as removal:
        plan.subject.judge(replace(case, oracles=case.oracles - {"gradients"}))
    assert not removal.called


def test_a_right_pattern_fires_and_one_that_misses_does_not():
    verdict = verdict_of(passes.FuseAddRelu(), add_relu)
    assert verdict.status is Status.PASSED and verdict.fired
    assert not verdict_of(passes.FuseAddRelu(), sine).fired
    assert not verdict_of(PatternMatcherPass(), sine).fired


def test_outputs_in_training_are_compared():
    def wrong_in_training(graph, is_inference):
        if not is_inference:
            for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
                node.args = (node.args[0], 2)

    judge = partial(verdict_of, wrong_in_training, lambda x, y: x * y + 1, "post-grad")
    assert judge(allow=("gradients",)).status is Status.PASSED
    assert judge().mismatch.kind == "values"


def test_gradients_can_be_waived_and_aliasing_demanded():
    def drop_doubled_negation(graph):
        for node in graph.find_nodes(op="call_function", target=aten.neg.default)[1:]:
            node.replace_all_uses_with(node.args[0].args[0])

    assert not verdict_of(passes.cosine_becomes_sine, sine, "joint", allow=("gradients",)).failed
    judge = partial(verdict_of, drop_doubled_negation, lambda x, y: torch.neg(torch.neg(x)), "post-grad")
    assert judge().status is Status.PASSED
    assert judge(also=("aliasing",)).mismatch.kind == "aliasing"


@pytest.mark.parametrize("ir", ["pre-grad", "joint", "post-grad"])
def test_a_pass_may_return_another_graph(ir):
    def copied_and_broken(gm: torch.fx.GraphModule):
        graph = torch.fx.Graph()
        graph.output(graph.graph_copy(gm.graph, {}))
        for node in graph.nodes:
            node.target = {torch.sin: torch.cos, aten.sin.default: aten.cos.default}.get(node.target, node.target)
        return torch.fx.GraphModule(gm, graph)

    assert verdict_of(copied_and_broken, sine, ir).mismatch.kind == "values"


def test_a_hook_that_is_installed_stays_out_of_the_baseline():
    with config.patch(post_grad_custom_pre_pass=passes.sine_is_small.apply):
        assert verdict_of(passes.sine_is_small, sine).failed


def test_a_backend_is_refused_at_a_hook():
    with pytest.raises(fxlab.UsageError, match="a backend's IR is dynamo"):
        verdict_of(lambda gm, example_inputs: lambda *args: gm(*args), sine, "post-grad")


def test_a_program_without_gradients_has_no_backward_graph():
    verdict = verdict_of(passes.zero_gelu_gradient, lambda x, y: x > y, "backward")
    assert (verdict.status, verdict.reason) == (Status.SKIPPED, "it has no backward graph")


def emits_silu(graph):
    for node in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        if getattr(node.args[1], "target", None) is aten.sigmoid.default and node.args[1].args == node.args[:1]:
            node.target, node.args = aten.silu.default, node.args[:1]


def test_a_result_that_inductor_can_t_lower_is_a_finding():
    judge = partial(verdict_of, emits_silu, lambda x, y: x * x.sigmoid() + y, "post-grad")
    assert "aten.silu" in judge().mismatch.message
    assert judge(allow=("next-stage",)).status is Status.PASSED


@pytest.mark.parametrize(("ir", "sees_it"), [("joint-pre", True), ("joint", False)])
def test_a_pre_hook_gets_the_graph_before_inductor_s_own_passes(ir, sees_it):
    seen = []
    verdict_of(lambda graph: seen.append("repeat" in str(graph)), lambda x, y: x.repeat(1, 1) + y, ir)
    assert set(seen) == {sees_it}


def test_a_pass_that_is_installed_at_a_hook_is_checked_there():
    with torch._inductor.config.patch(post_grad_custom_pre_pass=emits_silu):
        assert case_of(emits_silu, sine)[0].ir_names == "post-grad-pre"


def test_a_backend_answers_for_the_partitioner_that_it_chooses():
    from torch._dynamo.backends import debugging
    from torch._dynamo.backends.common import aot_autograd

    def faulty(*args, **kwargs):
        forward, backward = min_cut(*args, **kwargs)
        for node in backward.graph.find_nodes(op="call_function", target=aten.cos.default):
            node.target = aten.sin.default
        backward.recompile()
        return forward, backward

    def backend(gm, inputs):
        partitioner = debugging.min_cut_rematerialization_partition
        return aot_autograd(fw_compiler=debugging.boxed_nop, partition_fn=partitioner)(gm, inputs)

    min_cut = debugging.min_cut_rematerialization_partition
    with mock.patch.object(debugging, "min_cut_rematerialization_partition", faulty):
        assert verdict_of(backend, lambda x, y: x.sin() + y, "dynamo").mismatch.kind == "gradients"
