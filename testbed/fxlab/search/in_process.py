"""Searching in the caller's own process, which can't be replaced once a device-side assert has poisoned its GPU."""

from collections.abc import Callable
from dataclasses import replace

from fxlab.errors import UsageError
from fxlab.findings import tally
from fxlab.findings.causes import without_repeats
from fxlab.findings.records import Result
from fxlab.findings.writing import finding_of
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.loop import Memory, Search
from fxlab.search.plan import Plan

_ADVICE = "`fxlab check --device cuda` replaces its workers, so it can shrink such a failure and go on"


class _Poisoned(BaseException):
    """It passes every handler of errors on its way out of the search."""


def guarded(step: Callable[[], None], result: Result) -> None:
    """An error in fxlab costs one program."""
    tried = result.tried
    try:
        step()
    except UsageError:
        raise
    except Exception as error:
        tally.note_error(result, error)
        if result.tried == tried:
            tally.count(result, Verdict(Status.SKIPPED, "an error in fxlab"))
        else:
            result.unreported += 1


class InProcessSearch(Search):
    def __init__(self, plan: Plan, memory: Memory) -> None:
        super().__init__(plan, memory)
        self.poisoned = False

    def judge(self, case: Case) -> Verdict:
        if (verdict := super().judge(case)).poisoned:
            raise _Poisoned(case, verdict)
        return verdict

    def step(self) -> None:
        try:
            guarded(super().step, self.result)
            self.result.findings = without_repeats(self.result.findings)
        except _Poisoned as poisoned:
            self.poisoned = True
            self._report(*poisoned.args)

    def finish(self) -> Result:
        told = "an error in fxlab cost a program, and result.errors has its traceback"
        self.result.notices += [f"{told}: {error}" for error in self.result.errors]
        return super().finish()

    def _report(self, case: Case, verdict: Verdict) -> None:
        """As it stands, since nothing can be run again. Its reproducer is still tried, in a new process."""
        plan = self.plan
        if not (verdict.failed or self.result.findings):
            raise UsageError(f"{verdict.reason or 'the GPU has failed'}, and this process can't go on. {_ADVICE}")
        self.result.notices.append(f"the check ended early, since this process can't use its GPU again. {_ADVICE}")
        tally.count(self.result, verdict)
        if verdict.failed:
            case = replace(case, ir=next((ir for ir in plan.irs if ir.sketch is case.ir), case.ir))
            finding = finding_of(plan.subject, lambda _: verdict, case, verdict, plan.options.seed, plan.replay_options)
            tally.add_finding(self.result, finding)
