"""Puts one subject through the engine on programs that Hypothesis draws."""

import zlib
from contextlib import contextmanager

import pytest
from hypothesis import settings

from fxgen.strategies import strategy_for
from fxlab import pytest_plugin
from fxlab.findings import tally
from fxlab.findings.records import Result
from fxlab.reporting.text import summary
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.search.triage import Triage
from fxlab.subjects.builtin import builtin


def on_each_ir(*names):
    """Parametrises a test over built-in subjects and the IRs that each takes."""
    return pytest.mark.parametrize(
        ("name", "ir"), [(name, ir) for name in names for ir in builtin(name).contract.irs or [None]]
    )


class Examined:
    def __init__(self, subject, ir, device):
        self.plan = make_plan(subject, CheckOptions(ir, device))
        self.programs = strategy_for(self.plan.settings, self.plan.aim.focus)
        # These two capture several times as slowly as the rest.
        self.settings = settings(max_examples=settings().max_examples // (3 if ir in ("core", "dynamo") else 1))
        self.result = Result(f"{self.plan.subject.name} ({self.plan.irs[0].name}, {device})")

    def assert_matches_eager(self, program):
        """Passes on a known PyTorch finding too, which is counted. fxlab's own subjects have none."""
        # The seed picks the other sizes, and a tracker's style of step. It must be the same when Hypothesis retries.
        seed = zlib.crc32(repr(program).encode())
        verdict = self.plan.subject.judge(case := self.plan.case(program, self.plan.irs[0], seed))
        tally.count(self.result, verdict)
        assert not verdict.failed or Triage().excuse(self.plan, case, verdict), verdict.mismatch.message


@contextmanager
def examined(subject, ir, device):
    """Reports how often the subject fired, and fails if the property showed nothing."""
    examination = Examined(subject, ir, device)
    if examination.plan.skipped:
        pytest.skip(f"{examination.plan.subject.name}: {examination.plan.skipped}")
    yield examination
    result = examination.result
    pytest_plugin.record(summary(result) + "".join(f"\n    known: {name}" for name in result.known))
    assert result.fired, f"{result.subject} never fired on {result.tried} programs"
