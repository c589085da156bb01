"""Export and dynamo run PyTorch's assert inserter while they capture, so there the capture is what is judged."""

from dataclasses import replace

from fxgen.toolkit import Call
from fxlab.judge.case import Case
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status, Stop, failure
from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.inserter import Inserter, InserterRuns


def _captures_without_checks(case: Case) -> bool:
    """For a program that fails to capture, whether its `torch._check` steps are why."""
    steps = tuple(step for step in case.program.steps if step.op != "check")
    if case.ir.hosted or len(steps) == len(case.program):
        return False
    try:
        case.ir.capture(replace(case.program, steps=steps), case.device)
    except Exception:
        return False
    return True


class _CaptureRuns(InserterRuns):
    breaks_sizes = False  # they leave checks on input sizes to guards of their own, outside the graph

    def can_be_checked(self, call: Call) -> bool:
        return True


class CaptureAsSubject(Inserter):
    runs, takes_sketches = _CaptureRuns, False

    def examine(self, trial: Trial) -> None:
        try:
            with self.following(trial):
                super().examine(trial)
        except Stop as stop:
            if stop.status is Status.CAPTURE and stop.__cause__:
                mismatch = from_exception("exception", Symptom.SUBJECT_RAISES, "capture raises", stop.__cause__)
                if "runtime_assert.py" in mismatch.traceback or _captures_without_checks(trial.case):
                    raise failure(mismatch) from stop
            raise
