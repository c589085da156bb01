"""Where no host has said how a pass is called, a failure counts only if it isn't due to how fxlab called it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fxgen import Program
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity, Symptom
from fxlab.subjects.next_stage import NAME as NEXT_STAGE

# With False or True it calls the pass plainly, on a module or on a lifted graph. With None, in the usual way.
Attempt = Callable[[Case, bool | None], Verdict]


def _raises(verdict: Verdict) -> bool:
    return verdict.mismatch is not None and verdict.mismatch.symptom is Symptom.SUBJECT_RAISES


def _runs(verdict: Verdict) -> bool:
    return verdict.status is Status.PASSED or _has_worked(verdict)


def _has_worked(verdict: Verdict) -> bool:
    """The pass rewrote the graph, and the result could be judged."""
    found = verdict.mismatch
    return found.symptom.severity <= Severity.LATENT if found else verdict.status is Status.PASSED and verdict.fired


@dataclass
class Calling:
    everyday: Sequence[Program]  # on which any pass should run
    needs_the_other_way: dict[str, bool] = field(default_factory=dict)  # by IR

    def _always_raises(self, attempt: Attempt, case: Case, other: bool) -> bool:
        """In the usual way, whereas it runs in the other."""
        if case.ir.name not in self.needs_the_other_way:
            plain = [Case(program, case.ir, case.device, case.oracles) for program in self.everyday]
            always = all(_raises(attempt(each, None)) and _runs(attempt(each, other)) for each in plain)
            self.needs_the_other_way[case.ir.name] = always
        return self.needs_the_other_way[case.ir.name]

    def verdict(self, attempt: Attempt, case: Case, is_lifted: bool) -> Verdict:
        """A silently wrong result stands, and so does one that runs but doesn't get through the next stage."""
        other = not is_lifted
        if self.needs_the_other_way.get(case.ir.name):
            return attempt(case, other)
        usual = attempt(case, None)
        found = usual.mismatch
        if found is None or found.severity is not Severity.LOUD or found.kind == NEXT_STAGE or usual.poisoned:
            return usual
        second = attempt(case, other)
        if _has_worked(second) or (
            _raises(usual) and not _raises(second) and self._always_raises(attempt, case, other)
        ):
            return second
        return replace(usual, poisoned=second.poisoned)
