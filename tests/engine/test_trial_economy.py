"""What a trial reuses or leaves out must not change what it sees."""

import sys
from contextlib import nullcontext

import pytest
import torch

from fxgen import Program
from fxgen.program.calls import Call
from fxgen.program.contents import LAYOUTS
from fxgen.program.records import Leaf, Type
from fxlab.irs.ir import flat
from fxlab.judge.coverage import Coverage, covering
from fxlab.judge.schedule import input_maker
from fxlab.oracles.observation import Probe, Runnable, observe


def facts(x):
    base = None if x._base is None else x._base.shape
    return x.dtype, x.shape, x.stride(), x.storage_offset(), x.untyped_storage().nbytes(), base, repr(x.tolist())


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_inputs_are_those_a_reproducer_builds_whatever_a_run_did_to_the_last(layout, mode):
    shapes = [(), (3,), (0, 2), (2, 0, 3), (1, 3), (2, 3, 1, 4)]
    leaves = [Leaf(i, "input", Type(s, "float32"), i, layout=layout, keyword=i > 3) for i, s in enumerate(shapes)]
    program = Program(tuple(leaves))
    fresh = input_maker(program, "cpu")
    with mode():
        for call in [Call(()), Call((), 1), Call((), 1, "nan")] * 2:
            given, built = fresh(call), call.inputs(program, "cpu")
            assert list(given.kwargs) == list(built.kwargs)
            assert list(map(facts, flat(given))) == list(map(facts, flat(built)))
            for x in flat(given):
                x.untyped_storage().fill_(1)
                x.unsqueeze_(0)


def test_only_a_call_that_draws_is_seen_to_draw():
    seeds = [1, 2, 1, 3, 3, 2]
    probes = [Probe(lambda: ((), {}), seed) for seed in seeds]
    drawing, still = (observe(Runnable(call, {}), probes) for call in (lambda: torch.rand(1), lambda: torch.ones(1)))
    assert all(seen.random_state is None for seen in still)
    states = {(seed, seen.random_state) for seed, seen in zip(seeds, drawing)}
    assert len(states) == len({state for _, state in states} - {None}) == 3


@pytest.mark.skipif(sys.gettrace() is not None, reason="a debugger or coverage.py is tracing")
def test_each_clause_that_runs_adds_coverage():
    def matches(first, second):
        return first and second and len("reached")

    def covered(*args):
        with covering({matches.__code__.co_filename}, seen := Coverage()):
            matches(*args)
        return seen.instructions

    assert covered(False, False) == covered(False, True) < covered(True, True)
    assert covered(False, False) < covered(True, False) < covered(True, True)
