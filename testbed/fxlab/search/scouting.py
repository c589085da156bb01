"""Screening programs on sketches, between the real captures that alone decide a verdict."""

from collections import Counter
from dataclasses import dataclass, field

_MAX_DOUBT = 6
# The clock has a say only for a pass as slow as this, so that for any other a seed gives the same run anywhere.
_SLOW_PASS, _LEAST_ROUND, _CAPTURES_A_ROUND = 0.08, 1.0, 6  # seconds, seconds, and times a capture's cost


@dataclass
class Scout:
    """Decides when the next program is a sketch."""

    due: int = 0  # sketches to go before the next real capture
    rest: int = 0  # real captures to go before the next sketch
    doubt: float = 0.0
    passes: list[float] = field(default_factory=list)  # the seconds that the pass took on this round's sketches
    false_leads: Counter[object] = field(default_factory=Counter)  # failures that only sketches showed, and how often

    def after_real(self, sketches: int) -> None:
        self.rest -= 1
        self.passes.clear()
        if self.rest < 0:
            self.due = sketches

    def after_sketch(self, pass_seconds: float, capture_seconds: float) -> None:
        """A sketch saves the capture, not the pass. So the round of a slow pass ends early."""
        self.passes.append(pass_seconds)
        spent = sum(self.passes)
        if spent > max(_LEAST_ROUND, _CAPTURES_A_ROUND * capture_seconds) and min(self.passes[-3:]) > _SLOW_PASS:
            self.due = 0

    def vindicated(self) -> None:
        """The pass rewrote a sketch without harm."""
        self.doubt = max(self.doubt - 0.1, 0)

    def is_worth_a_capture(self, failure: object) -> bool:
        """One that a real capture has refuted is tried again ever more seldom."""
        if seen := self.false_leads[failure]:
            self.false_leads[failure] += 1
        return seen == 0 or (seen > 2 and seen & (seen - 1) == 0)

    def misled(self, failure: object) -> None:
        """A sketch failed and the real graph didn't. A pass that needs what sketches lack gets ever fewer."""
        self.false_leads[failure] = max(self.false_leads[failure], 1)
        self.doubt = min(self.doubt + 1, _MAX_DOUBT)
        self.rest = 2 ** int(self.doubt) - 2
        self.due = 0 if self.rest > 0 else self.due
