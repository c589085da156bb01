"""What a pass that inserts runtime asserts must do.

The graphs are `make_fx`'s, which have no asserts of their own: each `torch._check` is only in their ShapeEnv. The
inputs lie just inside and just outside each check.
"""

import pytest
from hypothesis import assume, event, given, target

import fxgen
import fxlab
from fxlab.passes import insert_runtime_asserts
from fxlab.testing import breaking_inputs, capture, on_each_device, valid_inputs

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]
OPS = "item nonzero size size_arithmetic check cond scale_by_size sized_constructor add_"
PROGRAMS = fxgen.programs(grow_to=10, max_ops=14, ops=OPS.split()).filter(lambda program: breaking_inputs(program))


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
