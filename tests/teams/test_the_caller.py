"""A check and the process that calls it leave each other alone."""

import warnings
from contextlib import contextmanager

import psutil
import pytest
import torch

import fxgen
import fxlab
from fxgen.ops.opinfo import caching
from fxgen.toolkit import end_probing
from fxlab.search import scheduler
from tests.engine.support import only

PROGRAMS = only("neg", "matmul", dtypes=[torch.float32], max_ops=2)


def negating_with(target):
    def retarget(gm):
        for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
            node.target = target

    return retarget


def outcome(subject, **options):
    try:
        result = fxlab.check_pass(subject, PROGRAMS, **{"ir": "fx", "seed": 0} | options)
    except fxlab.Counterexample as error:
        result = error.result
    return result.tried, result.fired, [finding.message for finding in result.findings]


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    yield
    assert torch.get_default_dtype() == torch.float64
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("target", [torch.negative, torch.abs])
def test_the_callers_modes_do_not_change_the_verdict(effort, monkeypatch, tmp_path, target):
    effort(1)
    plain = outcome(negating_with(target))
    monkeypatch.setenv("FXLAB_DIR", str(tmp_path))
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"), doubles():
        assert outcome(negating_with(target)) == plain
        assert torch.is_inference_mode_enabled() and torch.is_autocast_enabled("cpu") and torch.ones(1).is_meta


def test_no_process_is_left_and_nothing_recompiles():
    end_probing()
    graphs, children = [], psutil.Process().children(recursive=True)
    compiled = torch.compile(lambda x: x + 1, backend=lambda gm, _: graphs.append(gm) or gm)
    compiled(torch.ones(2))
    assert outcome(lambda gm: 1 / 0, ir="dynamo", budget=0.01)[2]
    compiled(torch.ones(2))
    assert len(graphs) == 1 and psutil.Process().children(recursive=True) == children
    compiled(torch.ones(2, dtype=torch.int64))
    assert len(graphs) == 2


def test_what_a_check_compiled_goes_with_the_callers_next_reset():
    branching = fxgen.programs(ops=["cond"], max_ops=1)
    fxlab.check_pass(lambda gm: None, branching, ir="aten", budget=0.01, min_fired=0)
    torch._dynamo.reset()
    assert torch.cond(torch.tensor(True), torch.neg, torch.abs, (torch.ones(1),)) == -1


def test_only_notices_are_warned_of(effort, monkeypatch):
    effort(1)
    real, calls = scheduler.Scheduler.next, []

    def faulty(*args):
        warnings.warn("as a kernel might", stacklevel=1)
        calls.append(None)
        return 1 / 0 if len(calls) == 3 else real(*args)

    monkeypatch.setattr(scheduler.Scheduler, "next", faulty)
    with pytest.warns(UserWarning) as warned:
        assert outcome(negating_with(torch.negative))[1]
    (only_one,) = warned
    assert "an error in fxlab cost a program" in str(only_one.message)


@pytest.mark.parametrize("code", ["torch.os.getpid()", "(torch.os).getpid()", "__import__('os')", "torch.load('x')"])
def test_the_cache_of_calls_holds_only_operators(code):
    assert not caching._plain_calls(f'{{"abs": [{{"code": "{code}"}}]}}')
