"""Findings and tallies: plain data, stored as JSON. Importing this costs no torch."""

import traceback
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from fxlab.engine import outcome as status
from fxlab.engine.outcome import Outcome
from fxlab.errors import first_line

_MAX_REASONS = 50
_MAX_ERRORS = 10


@dataclass
class Finding:
    """One distinct cause of failure, with the smallest program found for it."""

    id: str
    subject: str
    kind: str
    message: str
    source: str  # the program's classes
    script: str  # a reproducer that needs only torch and the pass
    operators: int
    ir: str
    device: str
    seed: int
    versions: dict[str, str]
    traced_sizes: list[list[int]]
    run_sizes: list[list[int]]
    error: float | None = None
    tolerance: float | None = None
    diff: str = ""
    node: str | None = None  # the first node whose result differs from the untouched graph's
    guilty: str | None = None  # which of a list of passes
    traceback: str = ""
    path: str = ""  # where the script was written
    cause: dict[str, Any] = field(default_factory=dict)  # private: tells findings apart
    replay: dict[str, Any] = field(default_factory=dict)  # private: the program, its calls and the options


@dataclass
class Result:
    """What a check of one subject came to."""

    subject: str
    tried: int = 0
    fired: int = 0
    judged: int = 0
    unstable: int = 0
    outside_contract: int = 0  # failures that are no defect
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    blamed_on_capture: Counter[str] = field(default_factory=Counter)  # by reason
    known: Counter[str] = field(default_factory=Counter)  # by known finding
    findings: list[Finding] = field(default_factory=list)
    models: list[str] = field(default_factory=list)  # the real models among the programs
    seconds: Counter[str] = field(default_factory=Counter)  # CPU time by stage
    unavailable: str | None = None  # why the subject couldn't be run at all
    errors: dict[str, str] = field(default_factory=dict)  # in fxlab itself: a traceback for each
    unreported: int = 0  # failures that such an error kept from becoming findings
    sketched: int = 0  # programs screened on a sketch of the IR; they count in nothing else

    def _count(self, outcome: Outcome) -> None:
        self.tried += 1
        self.seconds.update(outcome.seconds)
        if outcome.status in (status.SKIPPED, status.CAPTURE):
            reasons = self.skipped if outcome.status == status.SKIPPED else self.blamed_on_capture
            reasons[outcome.reason] += 1
        elif outcome.status == status.UNSTABLE:
            self.unstable += 1
        else:
            self.judged += 1
            self.fired += outcome.fired
            self.outside_contract += outcome.status == status.OUTSIDE
            self.known.update([outcome.reason] * (outcome.status == status.KNOWN))

    def _note(self, error: BaseException) -> None:
        """Records an error in fxlab itself."""
        self.errors.setdefault(first_line(error), "".join(traceback.format_exception(error))[-8000:])

    def _merge(self, other: "Result") -> None:
        for name in ("tried", "fired", "judged", "unstable", "outside_contract", "known", "seconds", "models"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.unreported += other.unreported
        self.sketched += other.sketched
        self.errors = dict(list((other.errors | self.errors).items())[-_MAX_ERRORS:])
        for mine, theirs in ((self.skipped, other.skipped), (self.blamed_on_capture, other.blamed_on_capture)):
            for reason, count in theirs.items():
                mine[reason if reason in mine or len(mine) < _MAX_REASONS else "other reasons"] += count

    @property
    def inconclusive(self) -> str | None:
        """Why the lack of a finding shows nothing, if so."""
        if self.findings or self.unavailable:
            return None
        if self.unreported:
            return f"it failed on {self.unreported} programs, and an error in fxlab lost the findings"
        if 2 * self.judged < self.tried:
            reasons = (self.skipped + self.blamed_on_capture).most_common(1)
            return f"only {self.judged} of {self.tried} programs could be judged" + "".join(
                f" ({count}: {reason})" for reason, count in reasons
            )
        return None if self.fired else f"it never fired on {self.tried} programs"
