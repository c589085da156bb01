"""What to make of a failure: a repeat, a known PyTorch defect, an accepted finding, or a new one."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from fxlab.errors import UsageError
from fxlab.findings.causes import Cause, cause_of
from fxlab.findings.replaying import Judge
from fxlab.findings.shrinking import shows_again, shrunk
from fxlab.judge.case import Case
from fxlab.judge.verdict import Verdict
from fxlab.known.matching import match
from fxlab.known.records import Evidence
from fxlab.oracles.mismatch import Severity, Symptom
from fxlab.scripts.spelling import is_installed
from fxlab.search.fixed_programs import everyday_programs, plain_program
from fxlab.search.plan import Plan

# Shrinking is slow, so a failure that keeps shrinking to what is already known gets it less and less often.
_MOST_SKIPS, _MOST_SKIPS_OF_ACCEPTED, _MOST_SKIPS_OF_KNOWN = 64, 16, 256
_LONGEST_LOOKED_AT, _TURNS_TO_LOOK = 6, (1, 2, 4, 16, 64, 256)
_MOST_OUTSIDE = 1  # further failures outside the domain are only counted


class Excuse(NamedTuple):
    """Why a failure doesn't fail the check."""

    name: str
    accepted: bool  # by the baseline; otherwise it is in the catalogue


class Sorted(NamedTuple):
    """A failure, shrunk."""

    case: Case
    verdict: Verdict
    excuse: Excuse | None


def require_that_it_runs(plan: Plan, judge: Judge, case: Case, verdict: Verdict) -> None:
    """A released pass that raises on any graph at all was found among others, and lacks what its caller prepares."""
    assert verdict.mismatch is not None
    is_released = plan.in_a_package and is_installed(plan.aim.main_file)
    if not is_released or verdict.mismatch.symptom is not Symptom.SUBJECT_RAISES:
        return
    if all(shows_again(case, verdict, judge(plan.case(plain, case.ir, case.seed))) for plain in everyday_programs()):
        raise UsageError(f"on any graph, {verdict.mismatch.message}; name it with the passes that it needs as --after")


@dataclass
class Triage:
    reported: list[Cause] = field(default_factory=list)
    accepted: dict[str, Cause] = field(default_factory=dict)  # as they show with the pass as it is now
    shrinkings: Counter[object] = field(default_factory=Counter)  # by excuse, or else by appearance
    skips: Counter[object] = field(default_factory=Counter)
    looks: Counter[str] = field(default_factory=Counter)  # how many repeats have had each unusual thing

    def excuse(self, plan: Plan, case: Case, verdict: Verdict, is_shrunk: bool = False) -> Excuse | None:
        """Before shrinking, this is only a guess: a long program has what many causes need."""
        assert verdict.mismatch is not None
        cause = cause_of(case.program, verdict)
        for name, accepted in self.accepted.items():
            if accepted.covers(cause, plan.aim.named.keys(), is_shrunk):
                return Excuse(name, accepted=True)
        evidence = Evidence(case.ir.name, case.program, verdict.mismatch, verdict.rewritten, tuple(verdict.calls))
        known = match(plan.subject.known, evidence)
        return Excuse(known.name, accepted=False) if known else None

    def is_repeat(self, case: Case, verdict: Verdict) -> bool:
        cause = cause_of(case.program, verdict)
        listed = sum(reported.severity == Severity.OUTSIDE for reported in self.reported)
        if cause.severity == Severity.OUTSIDE and listed >= _MOST_OUTSIDE:
            return True
        return any(reported.explains(cause) for reported in self.reported)

    def deserves_a_second_look(self, case: Case, verdict: Verdict) -> bool:
        """For a repeat. A short program with something that the reported one lacked may show another bug."""
        cause = cause_of(case.program, verdict)
        if cause.severity != Severity.SILENT or len(case.program) > _LONGEST_LOOKED_AT:
            return False
        unexplained = [reported.unexplained_needs(cause) for reported in self.reported if reported.explains(cause)]
        needs = set.intersection(*unexplained) if unexplained else set()
        self.looks.update(needs)
        return any(self.looks[need] in _TURNS_TO_LOOK for need in needs)

    def is_new(self, shrunk: Cause) -> bool:
        return not any(reported.is_repeated_by(shrunk) for reported in self.reported)

    def is_due(self, case: Case, verdict: Verdict, guess: Excuse | None, peeking: bool = False) -> bool:
        """Whether it is this failure's turn to be shrunk. `peeking` leaves the turn, if it is, for the next to ask."""
        key = guess or cause_of(case.program, verdict).appearance
        due = self.skips[key] <= 1
        self.skips[key] -= not (due and peeking)
        return due

    def sort(self, plan: Plan, judge: Judge, case: Case, verdict: Verdict, guess: Excuse | None) -> Sorted:
        key = guess or cause_of(case.program, verdict).appearance
        is_second_look = self.is_repeat(case, verdict)
        case, verdict = shrunk(judge, case, verdict, plan.settings, plan.sketch_of(case.ir))
        excuse = self.excuse(plan, case, verdict, is_shrunk=True)
        if excuse and not excuse.accepted and (plainer := self._on_a_plain_program(plan, judge, case, verdict)):
            return plainer
        if is_second_look:  # those have turns of their own, and must not delay a failure that nothing explains
            return Sorted(case, verdict, excuse)
        if bool(guess) == bool(excuse):
            self.shrinkings[key] += 1
            self.skips[key] = min(2 ** (self.shrinkings[key] - 1), _MOST_SKIPS_OF_ACCEPTED if excuse else _MOST_SKIPS)
            if excuse and excuse == guess and not excuse.accepted:
                self.skips[key] = min(8 ** self.shrinkings[key], _MOST_SKIPS_OF_KNOWN)
        else:  # shrinking has overturned the guess, so the next such failure is shrunk too
            self.shrinkings[key] = self.skips[key] = 0
        return Sorted(case, verdict, excuse)

    def _on_a_plain_program(self, plan: Plan, judge: Judge, case: Case, verdict: Verdict) -> Sorted | None:
        """A shrunk program may have what a known defect needs only since some operator had to stay.

        If the subject fails in the same way on a program that has none of it, that defect is not the cause.
        """
        plain = plan.case(plain_program(), case.ir, case.seed)
        if shows_again(case, verdict, found := judge(plain)) and not self.excuse(plan, plain, found, is_shrunk=True):
            return Sorted(plain, found, None)
        return None
