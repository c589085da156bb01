import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from hypothesis.errors import InvalidArgument

import fxgen
from fxgen.grow.builder import Builder, Misfit
from fxgen.grow.generation import assemble, random_program
from fxgen.mutations.rebuilding import rebuild
from fxgen.mutations.surgery import with_step
from fxgen.program.running import plain_cond
from fxgen.shrink import reduce
from fxgen.strategies import make_settings
from tests.fxgen.features import FEATURES, live_share, sample

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def programs():
    return sample(fxgen.programs(), 1000)


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_is_in_a_twentieth_of_programs(programs, feature):
    assert sum(map(FEATURES[feature], programs)) >= 0.05 * len(programs)


def test_most_operators_reach_an_output_or_write_state(programs):
    assert sum(map(live_share, programs)) >= 0.7 * len(programs)


def test_programs_run_in_eager_and_are_distinct(programs):
    with plain_cond():
        for program in programs:
            args, kwargs = program.example()
            program.module()(*args, **kwargs)
    assert len({program.source() for program in programs}) >= 0.95 * len(programs)


def test_there_are_200_operators_and_nearly_all_turn_up(programs):
    used = {step.op for program in programs for step in program.steps}
    assert len(used) >= 200
    assert len(used) >= 0.92 * len(fxgen.operators())


def test_a_seed_gives_the_same_programs_in_another_process():
    script = (
        "import hashlib, fxgen; from hypothesis import given, seed, settings, HealthCheck\n"
        "digest = hashlib.sha256()\n"
        "@seed(7)\n@settings(max_examples=60, database=None, deadline=None, suppress_health_check=list(HealthCheck))\n"
        "@given(fxgen.programs())\n"
        "def collect(program): digest.update(program.source().encode())\n"
        "collect(); print(digest.hexdigest())"
    )
    runs = [
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": salt})
        for salt in ("1", "2")
    ]
    assert runs[0] == runs[1]


def test_the_source_alone_is_the_program(programs):
    for program in [program for program in programs if "torch.cond" not in program.source()][:40]:
        namespace = {}
        exec(program.source(), namespace)
        results = []
        for net, (args, kwargs) in (
            (namespace["Net"](), namespace["example"]()),
            (program.module(), program.example()),
        ):
            torch.manual_seed(0)
            results.append(net(*args, **kwargs))
        torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


def test_building_a_module_leaves_the_random_state_alone():
    program = sample(fxgen.programs(ops=["Linear"]), 1)[0]
    before = torch.get_rng_state()
    program.module()
    assert torch.equal(before, torch.get_rng_state())


def test_bounds_and_switches_are_respected():
    plain = {"symbolic": False, "mutation": False, "randomness": False, "data_dependent": False}
    for program in sample(fxgen.programs(4, 6, **plain), 150):
        assert 4 <= len(program) <= 6
        for feature in ("symbolic sizes", "in-place operators", "random operators", "item", "masks", "checks"):
            assert not FEATURES[feature](program), feature


def test_dtypes_limits_the_inputs():
    programs = sample(fxgen.programs(ops=["add", "relu", "to", "sum"], dtypes=[torch.float64]), 50)
    assert {leaf.type.dtype for program in programs for leaf in program.leaves} == {"float64"}


def test_modules_and_graphs_come_with_inputs():
    for strategy, kind in ((fxgen.modules, torch.nn.Module), (fxgen.graphs, torch.fx.GraphModule)):
        for module, inputs in sample(strategy(max_ops=3, data_dependent=False), 5):
            assert isinstance(module, kind)
            assert module(*inputs.args, **inputs.kwargs) is not None


def test_symbolic_graphs_have_symbolic_sizes():
    values = [n.meta["val"] for gm, _ in sample(fxgen.graphs(symbolic=True, max_ops=3), 12) for n in gm.graph.nodes]
    assert any(isinstance(size, torch.SymInt) for value in values for size in getattr(value, "shape", ()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_ops": 5, "max_ops": 2}, "min_ops <= max_ops"),
        ({"max_ops": 10**6}, "max_ops <= 1000"),
        ({"ops": ["sofmax"]}, "Did you mean 'softmax'"),
        ({"ops": "relu"}, "list of names"),
        ({"ops": ["add_"], "mutation": False}, "no operator is left"),
        ({"extra_ops": [torch.relu]}, "fxgen.Op"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InvalidArgument, match=message):
        fxgen.programs(**options)


def exp_feeds_sum(program):
    made = {value for step in program.steps if step.op == "exp" for value in step.ids}
    return any(step.op == "sum" and made.intersection(step.reads) for step in program.steps)


def test_reduction_reaches_the_two_operators_that_matter():
    limits = make_settings(max_ops=40)
    candidates = (random_program(limits, random.Random(seed), moves=14) for seed in range(400))
    large = [program for program in candidates if exp_feeds_sum(program)][:5]
    assert len(large) == 5
    assert [len(reduce(program, limits, exp_feeds_sum, lambda: False)) for program in large] == [2] * 5


def builder():
    return Builder(make_settings(), random.Random(0), {}, training=False)


def test_a_split_tensor_takes_no_write_with_a_gradient():
    b = builder()
    (base,) = b.apply("neg", b.fresh((4,), "float32", 0, kind="input"))
    b.apply("split", base)
    weight = b.fresh((4,), "float32", 1, kind="parameter")
    b.apply("add_", base, with_scalar=True)
    with pytest.raises(Misfit):
        b.apply("add_", base, weight, with_scalar=False)


def test_the_graph_of_a_negative_base_keeps_its_sign():
    b = builder()
    x = b.fresh((4,), "float32", 0, "uniform", "input")
    (power,) = b.apply("pow", x, with_scalar=True, scalar=-2, infix=True, reflected=True)
    program = assemble(b, [power.id], "tuple")
    assert "(-2) ** x0" in program.source()
    assert program.graph()(torch.full((4,), 2.0)).tolist() == [4.0] * 4


def test_any_operator_can_be_offered_the_record_of_any_other():
    limits, rng = make_settings(), random.Random(0)
    programs = [random_program(limits, rng, moves=3) for _ in range(30)]
    b = builder()
    programs.append(assemble(b, [b.apply("zeros", shape=(), from_operand=False)[0].id], "tuple"))
    for name in limits.rules:
        for program in (programs[-1], *rng.sample(programs, 4)):
            position = rng.randrange(len(program))
            swapped = with_step(program, position, replace(program.steps[position], op=name))
            rebuilt = rebuild(swapped, limits, rng)
            args, kwargs = rebuilt.example()
            with plain_cond():
                assert rebuilt.module()(*args, **kwargs) is not None
