"""Checks that are small enough for a test."""

import runpy
from unittest import mock

import pytest

import fxgen
import fxlab
from fxlab import api
from fxlab.oracles.mismatch import Severity
from fxlab.scripts.script import Script
from fxlab.search.fixed_programs import plain_program
from fxlab.search.loop import Search
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan


def only(*ops, max_ops=4, **options):
    return fxgen.programs(max_ops=max_ops, ops=ops, **{"symbolic": False} | options)


def search_for(subject, programs=None, **options):
    plan = make_plan(subject, CheckOptions(programs=programs, **options))
    return Search(plan)


def drawn(search):
    """The programs that it would give to real captures, if it learnt nothing."""
    scheduler = search.memory.first.real
    while True:
        yield scheduler.next(scheduler.turn(search.plan, search.plan.irs[0])).program


def result_after(search, programs, until=lambda result: False):
    while search.effort < programs and not until(search.result):
        search.step()
    return search.finish()


def finding_of(subject, programs=None, **options):
    """The worst finding of a check that stops soon after its first, however mild."""
    with pytest.raises(fxlab.Counterexample) as caught, mock.patch.object(api, "_WORTH_STOPPING_FOR", Severity.UNTIDY):
        fxlab.check_pass(subject, programs, **{"seed": 0} | options)
    return caught.value.result.findings[0]


def reproduce(finding):
    """The exception with which the finding's script fails."""
    test = runpy.run_path(finding.path)["test_reproducer"]
    with pytest.raises(Exception) as caught:
        test()
    return caught.value


def judged(subject, program=None, sketch=False, **options):
    """The plan, the case and the verdict for one program."""
    plan = make_plan(subject, CheckOptions(**options))
    case = plan.case(program or plain_program(), plan.irs[0].sketch if sketch else plan.irs[0])
    return plan, case, plan.subject.judge(case)


def run_reproducer(plan, case, verdict):
    script = Script(case, verdict)
    exec(script.text("", plan.subject.script(script)), scope := {"__name__": "reproducer"})
    scope["test_reproducer"]()
