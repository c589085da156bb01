"""Puts one subject through the engine on programs that Hypothesis draws."""

import zlib
from contextlib import contextmanager

import pytest
from hypothesis import settings

from fxgen.strategies import strategy_for
from fxlab import pytest_plugin
from fxlab.engine.context import Request
from fxlab.engine.job import Job
from fxlab.engine.outcome import FAILED
from fxlab.engine.plan import ir_name, plans
from fxlab.engine.results import Result
from fxlab.engine.trial import run_trial
from fxlab.reporting.text import summary
from fxlab.subjects.builtin import builtin


def on_each_ir(*names):
    """Parametrises a test over built-in subjects and the IRs that each takes."""
    return pytest.mark.parametrize(
        ("name", "ir"), [(name, ir) for name in names for ir in builtin(name)._irs or [None]]
    )


class Examined:
    def __init__(self, subject, ir, device):
        (self.plan,) = plans(Job((subject,), ir, device))
        self.programs = strategy_for(self.plan.settings, self.plan.focus).map(self.plan.prepare)
        # These two capture several times as slowly as the rest.
        self.settings = settings(max_examples=settings().max_examples // (3 if ir in ("core", "dynamo") else 1))
        self.result = Result(f"{self.plan.subject.name} ({ir_name(self.plan.irs[0])}, {device})")

    def assert_matches_eager(self, program):
        """Passes on a known PyTorch finding too, which is counted. fxlab's own subjects have none."""
        # The seed picks the other sizes, and a tracker's style of step. It must be the same when Hypothesis retries.
        seed = zlib.crc32(repr(program).encode())
        outcome = run_trial(self.plan, Request(0, program, ir_name(self.plan.irs[0]), seed))
        self.result._count(outcome)
        assert outcome.status != FAILED, f"{outcome.mismatch.kind}: {outcome.mismatch.message}"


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
