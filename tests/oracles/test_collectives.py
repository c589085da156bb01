"""Collectives run on simulated ranks, so a rewrite is judged as it would be on real ones."""

import random
from dataclasses import replace

import pytest
import torch

import fxgen
import fxlab
from fxgen.grow.generation import random_program
from fxgen.program.ranks import join_ranks, on_ranks
from fxgen.strategies import make_settings

pytestmark = pytest.mark.filterwarnings("ignore")
c10d, aten = torch.ops._c10d_functional, torch.ops.aten
ALL_REDUCE, WAIT = c10d.all_reduce.default, c10d.wait_tensor.default


def test_rank_0_gets_what_real_ranks_would_give():
    x = torch.arange(8.0) ** 2
    ranks = [x.roll(rank) for rank in range(4)]

    def program(x):
        summed = WAIT(ALL_REDUCE(x, "sum", "rows")).sin()
        return WAIT(
            c10d.all_gather_into_tensor(WAIT(c10d.reduce_scatter_tensor(summed, "max", 2, "columns")), 2, "columns")
        )

    expected = torch.maximum((ranks[0] + ranks[1]).sin(), (ranks[2] + ranks[3]).sin())
    assert torch.equal(on_ranks(program)(x), expected)
    swapped = on_ranks(lambda x: WAIT(c10d.all_to_all_single(x, [4, 4], [4, 4], "rows")))(x)
    assert torch.equal(swapped, torch.cat([ranks[0][:4], ranks[1][:4]]))
    assert torch.equal(on_ranks(lambda x: WAIT(c10d.broadcast(x, 1, "columns")))(x), ranks[2])


def test_only_rank_0_writes():
    calls, x = torch.zeros(()), torch.ones(2)
    on_ranks(lambda x: WAIT(ALL_REDUCE(x.add_(calls.add_(1)), "sum", "rows")), [calls])(x)
    assert (calls.item(), x.tolist()) == (1, [2, 2])


def test_the_state_may_be_an_expanded_view():
    calls = torch.zeros(1).expand(2)
    on_ranks(lambda x: WAIT(ALL_REDUCE(x + calls[0].add_(1), "sum", "rows")), [calls])(torch.ones(2))
    assert calls.tolist() == [1, 1]


def test_a_program_with_collectives_has_the_shapes_that_it_says():
    join_ranks()
    names = ["all_reduce", "all_gather_into_tensor", "reduce_scatter_tensor", "all_to_all_single", "broadcast"]
    for seed in range(40):
        program = random_program(make_settings(ops=names, max_ops=2, symbolic=False), random.Random(seed))
        program = replace(program, outputs=tuple(program.steps[-1].ids), container="tuple")
        args, kwargs = program.example()
        assert on_ranks(program.module())(*args, **kwargs).shape == program.types()[program.outputs[0]].shape


def reductions(gm):
    return [node for node in gm.graph.find_nodes(op="call_function", target=ALL_REDUCE) if len(node.users) == 1]


def scatters_then_gathers(gm):
    """Right on real ranks. It would look wrong if each peer simply sent what this rank sends."""
    for node in reductions(gm):
        x, reduction, group = node.args
        if x.meta["val"].dim() and isinstance(rows := x.meta["val"].shape[0], int) and rows % 2 == 0:
            with gm.graph.inserting_before(node):
                part = gm.graph.call_function(c10d.reduce_scatter_tensor.default, (x, reduction, 2, group))
                node.args = (gm.graph.call_function(WAIT, (part,)), 2, group)
            node.target = c10d.all_gather_into_tensor.default


def takes_peers_for_copies(gm):
    for node in reductions(gm):
        if node.args[1] == "max":
            node.target, node.args = aten.clone.default, node.args[:1]


def forgets_to_wait(gm):
    for node in reductions(gm):
        (wait,) = node.users
        wait.target = aten.clone.default


PROGRAMS = fxgen.programs(max_ops=3, ops=["all_reduce", "relu", "add"], symbolic=False)


def test_a_right_rewrite_passes():
    assert fxlab.check_pass(scatters_then_gathers, ir="aten", programs=PROGRAMS, budget=3, seed=0).fired


@pytest.mark.parametrize("wrong", [takes_peers_for_copies, forgets_to_wait])
def test_a_pass_that_names_a_collective_gets_them_and_its_reproducer_fails(wrong):
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(wrong, ir="aten", seed=0)
    finding = caught.value.result.findings[0]
    assert (finding.kind, finding.operators, finding.caveat) == ("values", 1, "")
