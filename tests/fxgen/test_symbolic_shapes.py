"""What symbolic programs hold, and the calls that land on both sides of it."""

import random
import re

import pytest

import fxgen
from fxgen.grow.generation import random_program
from fxgen.ops.indexing import slice_length
from fxgen.program.boundaries import edges, other_sizes
from fxgen.program.calls import dynamic_dims, holds, satisfied
from fxgen.program.sizes import depends_on_data, evaluate, is_static, symbol, symbols_named_in
from fxgen.strategies import make_settings
from tests.fxgen.features import sample

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def programs():
    return sample(fxgen.programs(), 1500)


def declarations(program):
    return [each for dims in dynamic_dims(program) for each in dims.values()]


def a_dim(test):
    return lambda program: any(test(*each) for each in declarations(program) if isinstance(each, tuple))


def a_size(pattern):
    def has(program):
        sizes = (size for step in program.steps for _, kind in step.results for size in kind.shape or ())
        return any(re.search(pattern, str(size)) for size in sizes)

    return has


def a_check(pattern):
    return lambda program: any(re.search(pattern, step.condition) for step in program.steps)


def relating(kinds):
    def has(program):
        checks = (step for step in program.steps if step.op == "check" and len(step.reads) == 2)
        return any(sorted(name[0] for name in set(symbols_named_in(step.condition))) == list(kinds) for step in checks)

    return has


def a_slice(test):
    return lambda program: any(test(step, step.choices) for step in program.steps)


def meeting_data(program):
    """The operators that are given a tensor whose size depends on data."""
    types = program.types()
    sized = {value for value, kind in types.items() if any(map(depends_on_data, kind.shape or ()))}
    return {step.op for step in program.steps if sized.intersection(step.reads)}


FEATURES = {
    "a named Dim": a_dim(lambda name, least, most, scale, shift: most is None),
    "a bounded Dim": a_dim(lambda name, least, most, scale, shift: most is not None),
    "a derived Dim": a_dim(lambda name, least, most, scale, shift: (scale, shift) != (1, 0)),
    "an unbacked input size": lambda program: "unbacked" in declarations(program),
    "five or six symbols": lambda program: sum(name[0] == "s" for name, _ in program.bindings) >= 5,
    "floor division": a_size("floor"),
    "remainder": a_size("Mod"),
    "min": a_size("Min"),
    "max": a_size("Max"),
    "a product": a_size(r"[su]\d+\*(\*|[su])"),
    "a slice that clamps": a_slice(lambda step, choices: choices.get("clamps") or step.op == "slice_by_size"),
    "a negative symbolic bound": a_slice(lambda step, choices: choices.get("negated")),
    "a check on two inputs": relating("ss"),
    "a check on an input and data": relating("su"),
    "a check on two numbers from data": relating("uu"),
    "divisibility": a_check("%"),
    "a conjunction": a_check("&"),
    "a disjunction": a_check(r"\|"),
    "a strict bound": a_check("[<>] "),
    "a loose bound": a_check("[<>]="),
    "a compound size from data": a_size(r"u\d+.*[-+*,]|[-+*,].*u\d+"),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_is_in_a_twentieth_of_symbolic_programs(programs, feature):
    symbolic = [program for program in programs if any(dynamic_dims(program))]
    assert sum(map(FEATURES[feature], symbolic)) / len(symbolic) >= 0.05


def test_sizes_from_data_reach_200_operators(programs):
    assert len(set().union(*map(meeting_data, programs))) >= 200


@pytest.mark.parametrize("step", [None, 2])
def test_the_length_of_a_slice_is_pythons_at_every_size_and_bound(step):
    size, bound = symbol("s0"), symbol("u1") - 6
    for ends in ((None, bound), (bound, None), (bound, 4), (-3, bound)):
        length = slice_length(size, *ends, step)
        for n, u in ((n, u) for n in range(8) for u in range(14)):
            start, stop = (u - 6 if end is bound else end for end in ends)
            assert evaluate(length, {"s0": n, "u1": u}) == len(range(n)[start:stop:step])


def with_ops(names, count):
    settings = make_settings(ops=names.split(), max_ops=8)
    return [random_program(settings, random.Random(seed)) for seed in range(count)]


def test_calls_at_the_edges_break_one_check_and_only_just():
    broken_checks = 0
    for program in with_ops("size item check scale_by_size", 60):
        found, conditions = edges(program, random.Random(0), resize=True), {s.condition for s in program.steps} - {""}
        assert all(satisfied(program, call) for call in found.valid)
        for bindings in (dict(call.bindings) for call in found.breaking):
            (broken,) = [condition for condition in conditions if not holds(condition, bindings)]
            steps = (-1, 1, -(2**-10), 2**-10)
            nudged = (bindings | {name: value + step} for name, value in bindings.items() for step in steps)
            assert any(holds(broken, each) for each in nudged)
            broken_checks += 1
    assert broken_checks > 50


def test_other_sizes_land_on_both_sides_of_a_min():
    clamps = [(program, kind) for program in with_ops("slice", 300) for kind in program.types().values()]
    sizes = [(program, size) for program, kind in clamps for size in kind.shape if not is_static(size)]
    plain = [(program, size) for program, size in sizes if re.fullmatch(r"Min\(4, s\d\)", str(size))]
    for program, size in [(program, size) for program, size in plain if not program.minimums]:
        calls = [program, *other_sizes(program, random.Random(0), 6)]
        values = {evaluate(size.args[1], dict(call.bindings)) for call in calls}
        assert min(values) < 4 < max(values)
    assert plain
