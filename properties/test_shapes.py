"""What a shape propagator must do."""

import pytest
import torch
from hypothesis import assume, event, given, target
from torch.utils._pytree import tree_leaves

import fxgen
from fxlab.passes import propagate_shapes
from fxlab.testing import capture, on_each_device, snapshot, valid_inputs, wrong_metadata

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]
MODES = ["real", "fake", "symbolic"]
# What can run on CUDA can run on the CPU too.
PROGRAMS = fxgen.programs(grow_to=3, device="cuda")


def shapes_of(args):
    return tuple(x.shape for x in tree_leaves(args) if torch.is_tensor(x))


def has_other_sizes(program):
    return len({shapes_of(args) for args in valid_inputs(program)}) > 1


def has_effects(program):
    gm, (args, *_) = capture(program, "fx"), valid_inputs(program)
    before = snapshot(gm, args)
    gm(*args)
    return snapshot(gm, args) != before


RESIZABLE = fxgen.programs(grow_to=8, device="cuda").filter(has_other_sizes)
WITH_EFFECTS = fxgen.programs(grow_to=10, device="cuda").filter(has_effects)


@pytest.mark.parametrize("ir", ["fx", "aten", "export"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("propagate", [propagate_shapes])
@given(program=PROGRAMS)
def test_recorded_shapes_are_the_real_ones(propagate, mode, ir, device, program):
    """And so are the dtypes, strides and `requires_grad`, on every node."""
    gm = capture(program, ir, device, keep_metadata=False)
    args, *_ = valid_inputs(program, gm, device)

    # A size may depend on random numbers, so the run that checks it must draw the same ones.
    with torch.random.fork_rng():
        propagate(gm, args, mode=mode)

    assert wrong_metadata(gm, args) is None
    target(len(gm.graph.nodes), label="nodes")
    event("an input isn't contiguous", not all(x.is_contiguous() for x in tree_leaves(args) if torch.is_tensor(x)))


@pytest.mark.parametrize("propagate", [propagate_shapes])
@given(program=RESIZABLE)
def test_symbolic_sizes_evaluate_rightly_at_other_sizes(propagate, device, program):
    """And on other data."""
    gm = capture(program, "fx", device)
    example, *_ = valid_inputs(program, device=device)

    propagate(gm, example, mode="symbolic")

    # These are the inputs that the recorded guards admit.
    _, *others = valid_inputs(program, gm, device)
    for args in others:
        assert wrong_metadata(gm, args) is None
    resized = [args for args in others if shapes_of(args) != shapes_of(example)]
    assume(resized)
    event("other sizes", len(resized))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("propagate", [propagate_shapes])
@given(program=WITH_EFFECTS)
def test_propagation_changes_no_input_buffer_or_random_state(propagate, mode, device, program):
    gm = capture(program, "fx", device)
    args, *_ = valid_inputs(program, device=device)
    before = snapshot(gm, args)

    propagate(gm, args, mode=mode)

    assert snapshot(gm, args) == before
