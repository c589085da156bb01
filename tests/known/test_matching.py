"""A signature takes the failures of its own cause, and leaves those of any other."""

import random
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest
import torch
from torch.utils.module_tracker import ModuleTracker

from fxgen.grow.generation import random_program
from fxgen.strategies import make_settings
from fxlab.engine.context import Request
from fxlab.engine.job import Job
from fxlab.engine.outcome import FAILED, KNOWN, PASSED
from fxlab.engine.plan import plans
from fxlab.engine.search import Search
from fxlab.engine.trial import run_trial
from fxlab.known import matching
from fxlab.subjects.builtin import builtin
from fxlab.subjects.torch_passes import fake_shape_prop


def outcomes(name, ir, count, impostor=None):
    """Those of a built-in subject's first programs, with `impostor` run under its name."""
    (plan,) = plans(Job((name,)))
    if impostor is not None:
        subject = object.__new__(type(plan.subject))
        vars(subject).update(vars(builtin(name)), _passes=(impostor,))
        plan = replace(plan, subject=subject)
    search = Search(name)
    return (run_trial(plan, Request(0, search.next(plan, ir), ir)) for _ in range(count))


def doubles_results(gm):
    output = gm.graph.output_node()
    with gm.graph.inserting_before(output):
        output.args = torch.fx.node.map_arg(output.args, lambda node: gm.graph.call_function(torch.add, (node, node)))


def raises(gm):
    raise KeyError("weight")


def stale_strides(gm, inputs):
    fake_shape_prop(gm, inputs)
    for node in gm.graph.nodes:
        meta = node.meta.get("tensor_meta")
        if node.op.startswith("call") and hasattr(meta, "stride"):
            node.meta["tensor_meta"] = meta._replace(stride=tuple(stride + 1 for stride in meta.stride))


def inserts_nothing(gm):
    return None


class ForwardOnly(ModuleTracker):
    def _get_append_fn(self, name, is_bw):
        return (lambda *_: None) if is_bw else super()._get_append_fn(name, is_bw)


@pytest.mark.parametrize(
    ("name", "ir", "impostor"),
    [
        *[(name, "fx", doubles_results) for name in ("torch-export-fold", "torch-inductor-fold", "torch-split-const")],
        *[(name, "fx", doubles_results) for name in ("torch-dce", "torch-fuse", "torch-split-module")],
        *[(name, "aten", doubles_results) for name in ("torch-cse", "torch-reinplace", "torch-uniform-fold")],
        *[(name, "fx", raises) for name in ("torch-inductor-fold", "torch-split-module")],
        ("torch-shapes-fake", "fx", stale_strides),
        ("torch-asserts", "aten", inserts_nothing),
    ],
)
def test_another_defect_in_the_same_pass_is_new(name, ir, impostor):
    failures = (outcome.status for outcome in outcomes(name, ir, 80, impostor) if outcome.status in (FAILED, KNOWN))
    statuses = Counter(islice(failures, 8))
    # A program that has what a known cause needs can hide another defect, but most programs don't.
    assert statuses[FAILED] >= 4


def test_a_tracker_that_ignores_backward_is_new():
    # On several outputs PyTorch's own makes the same first mistake.
    statuses = Counter(outcome.status for outcome in outcomes("torch-tracker", "eager", 40, ForwardOnly))
    assert statuses[FAILED] >= 5


def test_a_finding_is_known_only_while_its_probe_fails(monkeypatch):
    known = [outcome.status == KNOWN for outcome in outcomes("torch-inductor-fold", "fx", 12)]
    assert any(known)
    monkeypatch.setattr(matching, "run_reproducer", lambda known: None)
    monkeypatch.setattr(matching, "reproduces", matching.reproduces.__wrapped__)
    assert [outcome.status == FAILED for outcome in outcomes("torch-inductor-fold", "fx", 12)] == known


def test_a_probe_that_breaks_shows_nothing(monkeypatch):
    monkeypatch.setattr(matching, "run_reproducer", raises)
    assert not matching.reproduces.__wrapped__(matching.CATALOGUE[0])


def test_a_real_propagation_draws_what_the_run_that_checks_it_draws():
    (plan,) = plans(Job(("torch-shapes-real",), allow=("state",)))
    settings = make_settings(ops=["bernoulli", "masked_select"], max_ops=2, symbolic=False)
    programs = (random_program(settings, random.Random(seed)) for seed in range(2000))
    drawn = (program for program in programs if "t0[t0 > 0]" in program.source() and "bernoulli" in program.source())
    statuses = Counter(run_trial(plan, Request(0, plan.prepare(program), "fx")).status for program in islice(drawn, 10))
    assert statuses == {PASSED: 10}
