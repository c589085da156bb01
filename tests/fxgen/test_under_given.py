"""What a user of `@given` meets: failures that can be read and pasted, small examples, and large programs."""

import copy
import logging
import random
import statistics

import pytest
import torch
from hypothesis import Phase, example, find, given, settings
from torch.fx.experimental.proxy_tensor import make_fx

import fxgen
from fxgen.shrink import unusual_features
from fxgen.strategies import make_settings
from tests.fxgen.features import sample

pytestmark = pytest.mark.filterwarnings("ignore")
RELU = sample(fxgen.programs(ops=["relu"], max_ops=1), 5)[-1]


def smallest(strategy, condition):
    quick = settings(max_examples=2000, database=None, phases=[Phase.generate, Phase.shrink])
    return find(strategy, condition, settings=quick, random=random.Random(0))


def has(name):
    return lambda program: any(step.op == name for step in program.steps)


def comparable(value):
    if isinstance(value, fxgen.Program):
        return value
    if isinstance(value, fxgen.Inputs):
        return repr(value)
    module, inputs = value
    return type(module).__name__, str(module), repr(inputs), hasattr(module, "shape_env")


@pytest.mark.parametrize(
    "strategy",
    [
        fxgen.programs(ops=["relu"]),
        fxgen.modules(ops=["relu"]),
        fxgen.graphs(ops=["relu"]),
        fxgen.graphs(ops=["relu"], symbolic=True),
        fxgen.inputs(RELU),
    ],
    ids=["programs", "modules", "graphs", "symbolic graphs", "inputs"],
)
def test_a_failure_shows_the_source_and_can_be_pasted_back(strategy):
    seen = []

    @given(strategy)
    def fails(drawn):
        seen.append(drawn)
        raise AssertionError

    with pytest.raises(AssertionError) as caught:
        fails()
    report = "\n".join(caught.value.__notes__)
    assert "def forward(self, x0):" in report and "relu(" in report and "args, kwargs = " in report
    failing = seen[-1]
    pasted = report[report.index("fxgen.restore(") : report.rindex("''')") + 4]
    # As pytest prints it.
    restored = eval(pasted.replace("\n", "\nE       "), {"fxgen": fxgen})
    with pytest.raises(AssertionError):
        example(restored)(fails)()
    assert seen[-1] is restored and comparable(restored) == comparable(failing)


def test_pairs_and_inputs_are_still_tuples():
    (pair,) = sample(fxgen.modules(), 1)
    module, (args, kwargs) = copy.deepcopy(pair)
    assert isinstance(pair, tuple) and isinstance(pair[1], fxgen.Inputs) and module(*args, **kwargs) is not None
    (inputs,) = sample(fxgen.inputs(RELU), 1)
    assert isinstance(inputs, fxgen.Inputs) and repr(inputs._replace(args=())).startswith("Inputs(args=()")


@pytest.mark.parametrize(
    ("text", "cause"), [("class Net: pass", "takes the text"), ("# restored from this line alone: eNq", "damaged")]
)
def test_restoring_what_was_cut_short_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        fxgen.restore(text)


def test_symbolic_graphs_log_nothing(caplog):
    trace_log = logging.getLogger("torch.__trace")
    trace_log.addHandler(caplog.handler)
    try:
        sample(fxgen.graphs(symbolic=True, max_ops=3), 8)
        assert not caplog.records
    finally:
        trace_log.removeHandler(caplog.handler)


@pytest.mark.parametrize("name", ["softmax", "Conv2d", "add_", "split", "cond"])
def test_containing_an_operator_shrinks_to_that_operator(name):
    assert len(smallest(fxgen.programs(), has(name))) == 1


def test_a_pattern_shrinks_to_its_operators_and_keeps_only_the_feature_that_it_needs():
    def exp_of_half_feeds_sum(program):
        made = {value for step in program.steps if step.op == "exp" for value in step.ids}
        halves = {value for value in made if program.types()[value].dtype == "float16"}
        return any(step.op == "sum" and halves.intersection(step.reads) for step in program.steps)

    program = smallest(fxgen.programs(ops=["exp", "sum", "neg", "add", "mul", "relu", "t"]), exp_of_half_feeds_sum)
    assert (len(program), unusual_features(program, make_settings())) == (2, 1)


def test_shrinking_respects_the_options():
    program = smallest(fxgen.programs(min_ops=3, dtypes=[torch.float64], ops=["add", "relu", "t"]), has("relu"))
    assert len(program) == 3 and {leaf.type.dtype for leaf in program.leaves} == {"float64"}


def test_a_large_program_shrinks_too():
    assert len(smallest(fxgen.programs(max_ops=100), has("layer_norm"))) == 1


def depth(program):
    depths = {}
    for step in program.steps:
        depths |= dict.fromkeys(step.ids, 1 + max((depths.get(value, 0) for value in step.reads), default=0))
    return max(depths.values(), default=0)


def test_large_programs_spread_over_the_range_and_some_are_deep_and_narrow():
    programs = sample(fxgen.programs(max_ops=200), 40)
    low, middle, high = statistics.quantiles(map(len, programs))
    assert low < 80 and 60 < middle < 140 and high > 120
    deep = [program for program in programs if depth(program) > 0.7 * len(program) > 40]
    assert len(deep) >= 5
    assert statistics.median(len(list(program.input_leaves())) + len(program.outputs) for program in deep) <= 12
    for program in deep:
        args, kwargs = program.example()
        assert program.module()(*args, **kwargs) is not None


def test_a_branch_runs_without_compiling_but_is_captured_whole(monkeypatch):
    program = smallest(fxgen.programs(ops=["cond"]), has("cond"))
    args, _ = program.example()
    for gm in (torch.export.export(program.module(), args), make_fx(program.module())(*args)):
        assert gm.graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond)
    monkeypatch.setattr(torch, "compile", None)
    torch.testing.assert_close(program.module()(*args), gm(*args))


@pytest.mark.parametrize(("device", "expected"), [("cpu", True), ("cuda", False), ("cuda:1", False)])
def test_only_the_cpu_gets_integer_matrix_products(device, expected):
    programs = sample(fxgen.programs(ops=["matmul", "mm", "bmm"], device=device), 100)
    dtypes = {kind.dtype for program in programs for step in program.steps for _, kind in step.results}
    assert bool(dtypes & {"int64", "int32"}) == expected
