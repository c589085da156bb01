"""What a constant folder must do. test_fold_completeness.py compares how much it folds with PyTorch's folders."""

import pytest
import torch
from hypothesis import assume, event, given, target
from torch.fx.experimental.proxy_tensor import make_fx

import fxgen
import fxlab
from fxlab.passes import fold_constants, split_constants
from fxlab.testing import capture, on_each_device, valid_inputs

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]


def calls(gm):
    return [node for node in gm.graph.nodes if node.op.startswith("call_")]


def computes_on_weights(program):
    """A cheap test, so that few captures are spent on programs with nothing to fold."""
    operands = [node.all_input_nodes for node in calls(program.graph()) if node.users]
    return any(nodes and all(node.op == "get_attr" for node in nodes) for nodes in operands)


# What can run on CUDA can run on the CPU too.
PROGRAMS = fxgen.programs(grow_to=12, max_ops=16, device="cuda").filter(computes_on_weights)
WITHOUT_WRITES = fxgen.programs(grow_to=12, max_ops=16, device="cuda", mutation=False).filter(computes_on_weights)


@pytest.mark.parametrize("ir", ["fx", "aten", "export"])
@pytest.mark.parametrize("fold", [fold_constants])
@given(program=PROGRAMS)
def test_folding_keeps_what_the_graph_does(fold, ir, device, program):
    """Its values, writes, aliasing and random draws, over repeated calls and at other sizes."""
    eager, gm = program.module(device), capture(program, ir, device)
    inputs = valid_inputs(program, gm, device)

    folded = fold(gm).folded

    results = [fxlab.assert_equivalent(eager, gm, args, allow="health") for args in inputs]
    assume(folded and any(result.judged_share for result in results))
    target(len(folded), label="calls folded")
    event("sets of inputs", len(inputs))


@pytest.mark.parametrize("ir", ["fx", "aten"])
@pytest.mark.parametrize("fold", [fold_constants])
@given(program=WITHOUT_WRITES)
def test_folding_leaves_nothing_to_fold(fold, ir, device, program):
    """With writes it doesn't always: see the next test."""
    gm = capture(program, ir, device)

    folded = fold(gm).folded

    assert fold_constants(gm).folded == ()
    assume(folded)
    target(len(folded), label="calls folded")


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the write is removed only after it has ruled out `exp`")
def test_a_dead_write_does_not_stop_folding(device):
    weight = torch.ones(2, device=device)

    def program(x):
        constant = weight.exp()
        result = x + constant
        constant.abs_()
        return result

    gm = make_fx(program)(torch.ones(2, device=device))
    fold_constants(gm)
    assert fold_constants(gm).folded == ()


@pytest.mark.parametrize("ir", ["fx", "export"])
@pytest.mark.parametrize("split", [split_constants])
@given(program=PROGRAMS)
def test_splitting_keeps_what_the_graph_does(split, ir, device, program):
    eager, gm = program.module(device), capture(program, ir, device)
    inputs = valid_inputs(program, gm, device)

    main = split(gm)

    results = [fxlab.assert_equivalent(eager, main, args, allow="health") for args in inputs]
    assume(calls(main.constant_graph) and any(result.judged_share for result in results))
    target(len(calls(main.constant_graph)), label="calls split off")
    event("sets of inputs", len(inputs))


@pytest.mark.parametrize("split", [split_constants])
@given(program=PROGRAMS)
def test_a_refreshed_split_follows_its_weights(split, device, program):
    gm = capture(program, "fx", device)
    main = split(gm)
    assume(calls(main.constant_graph))

    with torch.no_grad():
        for weight in filter(torch.is_floating_point, [*gm.parameters(), *gm.buffers()]):
            weight.mul_(1.5)
    main.refresh()

    result = fxlab.assert_equivalent(gm, main, valid_inputs(program, device=device)[0], allow="health")
    assume(result.judged_share)
