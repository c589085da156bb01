"""What a pass that inserts runtime asserts must do.

The graphs are `make_fx`'s, which have no asserts of their own: each `torch._check` is only in their ShapeEnv.
"""

import pytest
from hypothesis import assume, event, given, target

import fxgen
import fxlab
from fxlab.passes import insert_runtime_asserts
from fxlab.testing import breaking_inputs, capture, valid_inputs

pytestmark = pytest.mark.filterwarnings("ignore")
OPS = "item nonzero size size_arithmetic check cond scale_by_size sized_constructor add_"
PROGRAMS = fxgen.programs(min_ops=10, max_ops=14, ops=OPS.split()).filter(lambda program: breaking_inputs(program))


def asserts_in(gm):
    return sum(graph.code.count("_assert_scalar.default(") for graph in gm.modules())


@pytest.mark.parametrize("insert", [insert_runtime_asserts])
@given(program=PROGRAMS)
def test_asserts_accept_what_eager_accepts(insert, device, program):
    eager, gm = program.module(device), capture(program, "aten", device)
    inputs = valid_inputs(program, gm, device)

    insert(gm)

    results = [fxlab.assert_equivalent(eager, gm, args, allow="health") for args in inputs]
    assume(asserts_in(gm) and any(result.judged_share for result in results))
    target(asserts_in(gm), label="asserts")
    event("sets of inputs", len(inputs))


@pytest.mark.parametrize("insert", [insert_runtime_asserts])
@given(program=PROGRAMS)
def test_asserts_raise_where_eager_raises(insert, device, program):
    eager, gm = program.module(device), capture(program, "aten", device)
    inputs = breaking_inputs(program, gm, device)
    assume(inputs)

    insert(gm)

    for args in inputs:
        with pytest.raises(RuntimeError):
            eager(*args)
        with pytest.raises(RuntimeError):
            gm(*args)
    target(asserts_in(gm), label="asserts")


@pytest.mark.parametrize("insert", [insert_runtime_asserts])
@given(program=PROGRAMS)
def test_inserting_twice_changes_nothing(insert, device, program):
    gm = capture(program, "aten", device)
    insert(gm)
    once = gm.print_readable(print_output=False)

    insert(gm)

    assert gm.print_readable(print_output=False) == once, "the second run changed the graph"
    assume(asserts_in(gm))
    target(asserts_in(gm), label="asserts")


def test_a_search_of_every_ir_finds_nothing(device, short_search):
    fxlab.check_pass("fxlab-asserts", device=device)


@pytest.mark.parametrize("name", ["torch-asserts", "torch-export-asserts", "torch-dynamo-asserts"])
def test_pytorchs_asserts_have_only_their_catalogued_defects(name, device, short_search):
    fxlab.check_pass(name, device=device)
