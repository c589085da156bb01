"""A signature takes the failures of its own cause, and leaves those of any other."""

import copy
import random
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest
import torch
from hypothesis import settings

from fxgen.grow.generation import random_program
from fxgen.strategies import make_settings
from fxlab.judge.verdict import Status
from fxlab.known import matching
from fxlab.known.catalogue import CATALOGUE
from fxlab.reporting.text import verdict
from fxlab.search.triage import Triage
from fxlab.subjects.builtin import builtin
from fxlab.subjects.names import BUILTIN_SUBJECTS
from fxlab.subjects.propagator import Propagator
from fxlab.subjects.torch_passes import fake_shape_prop
from fxlab.subjects.tracer import Tracer
from fxlab.subjects.tracker import Tracker
from tests.engine.support import drawn, result_after, search_for
from tests.engine.test_broken_subjects import forgetful_tracker

WITH_SIGNATURES = [name for name in BUILTIN_SUBJECTS if any(known.signature for known in builtin(name).known)]


def excuses(name, impostor, count):
    """What becomes of the first failures of `impostor`, run under a built-in subject's name and catalogue."""
    subject = copy.copy(builtin(name))
    subject.passes, subject.unavailable = (impostor,), None
    quickest = next((ir for ir in ("fx", "aten", "export") if ir in subject.contract.irs), None)
    search = search_for(subject, ir=quickest)
    plan, triage = search.plan, Triage()
    for number, program in zip(range(20 * count), drawn(search)):
        case = plan.case(program, plan.irs[0], number)
        found = plan.subject.judge(case)
        # Where the capture is the subject, its own defects are there beside the impostor's.
        if found.failed and not (plan.subject.forms and plan.subject.judge(replace(case, passes=0)).failed):
            yield triage.sort(plan, plan.subject.judge, case, found, triage.excuse(plan, case, found)).excuse
            if not (count := count - 1):
                return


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


def doubling_tracer(net, args, kwargs):
    return lambda *args, **kwargs: torch.utils._pytree.tree_map(lambda x: x + x, net(*args, **kwargs))


IMPOSTORS = {Propagator: stale_strides, Tracer: doubling_tracer, Tracker: forgetful_tracker}


@pytest.mark.parametrize("name", WITH_SIGNATURES)
def test_no_failure_of_another_defect_is_filed_as_known(name):
    subject = builtin(name)
    count = settings().max_examples // (12 if subject.role == "inserter" or "dynamo" in subject.contract.irs else 3)
    assert list(excuses(name, IMPOSTORS.get(type(subject), doubles_results), count)) == [None] * count


@pytest.mark.parametrize("name", ["torch-inductor-fold", "torch-split-module"])
def test_another_exception_is_not_filed_as_known(name):
    assert list(excuses(name, raises, 5)) == [None] * 5


def test_a_finding_is_known_only_while_its_probe_fails(monkeypatch):
    result = result_after(search_for("torch-inductor-fold", ir="fx"), 25)
    assert result.known and not result.findings
    assert verdict(result) == "known defects"
    monkeypatch.setattr(matching, "reproduces", lambda known: False)
    result = result_after(search_for("torch-inductor-fold", ir="fx"), 25)
    assert result.findings and not result.known


def test_a_probe_that_breaks_shows_nothing(monkeypatch):
    monkeypatch.setattr(matching, "run_reproducer", raises)
    assert not matching.reproduces.__wrapped__(CATALOGUE[0])


def test_a_real_propagation_draws_what_the_run_that_checks_it_draws():
    plan = search_for("torch-shapes-real", ir="fx", allow=("state",)).plan
    settings = make_settings(ops=["bernoulli", "masked_select"], max_ops=2, symbolic=False)
    programs = (random_program(settings, random.Random(seed)) for seed in range(2000))
    drawn = (program for program in programs if "t0[t0 > 0]" in program.source() and "bernoulli" in program.source())
    statuses = Counter(plan.subject.judge(plan.case(program, plan.irs[0])).status for program in islice(drawn, 10))
    assert statuses == {Status.PASSED: 10}
