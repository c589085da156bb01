"""Export and dynamo run PyTorch's assert inserter while they capture, so there the capture is what is judged."""

from dataclasses import replace

from fxgen.toolkit import Call
from fxlab.judge.case import Case, Scheduled
from fxlab.judge.coverage import Coverage, covering
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Variant
from fxlab.judge.verdict import Status, Stop, failure
from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.inserter import Inserter, InserterRuns
from fxlab.subjects.system import is_sampled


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
    def can_be_checked(self, call: Call) -> bool:
        return True

    def calls(self) -> list[Scheduled]:
        """They leave checks on input sizes to guards of their own, outside the graph."""
        return self.trial.schedule(self._admits)


class CaptureAsSubject(Inserter):
    def run(self, variant: Variant) -> None:
        _CaptureRuns(variant.trial, variant).run()

    def examine(self, trial: Trial) -> None:
        coverage = Coverage()
        try:
            with covering(self.watched.files if is_sampled(trial.case) else (), coverage):
                super().examine(trial)
        except Stop as stop:
            if stop.status is Status.CAPTURE and stop.__cause__:
                mismatch = from_exception("exception", Symptom.SUBJECT_RAISES, "capture raises", stop.__cause__)
                if "runtime_assert.py" in mismatch.traceback or _captures_without_checks(trial.case):
                    raise failure(mismatch) from stop
            raise
        finally:
            trial.verdict.lines = frozenset(coverage.lines)
