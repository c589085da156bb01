"""Telling whether two failures have one cause. It is a heuristic: it can merge two causes or split one."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Severity

if TYPE_CHECKING:
    from fxgen import Program

_LEAST_SHARED_PATH = 0.7  # of the instructions that either failure ran
# One bug shows as any of these, by the program that it meets.
_WRONG_RESULT = ("values", "structure", "sizes", "state", "randomness")
_NO_FLOAT = "no float"
_SPELLING = ("dim", "dims", "device", "weight", "bias")  # keywords that a plain call has too
# For a stored finding that doesn't give its own.
_SEVERITY_OF_KIND = {
    **dict.fromkeys(("accuracy", "aliasing", "strides", "bitwise"), Severity.LATENT),
    **dict.fromkeys(("exception", "error", "crash", "hang", "memory"), Severity.LOUD),
    **dict.fromkeys(("health", "modified", "idempotence", "globals"), Severity.UNTIDY),
}


@dataclass
class Cause:
    kind: str
    origin: str
    rewritten: list[str]  # the operators that the pass removed
    coverage: list[int]  # the instructions of the pass that ran
    needs: list[str] = field(default_factory=list)  # what is unusual in the program
    severity: int = -1

    def __post_init__(self) -> None:
        if self.severity < 0:
            self.severity = int(_SEVERITY_OF_KIND.get(self.kind, Severity.SILENT))

    @property
    def appearance(self) -> str:
        """What a user sees of it, less all that changes from program to program."""
        if self.severity == Severity.SILENT and self.kind in _WRONG_RESULT:
            return "a wrong result"
        return self.origin if self.origin and self.kind != "checks" else f"{self.kind} {self.severity}"

    def by_appearance(self) -> "Cause":
        """For comparing programs that take different paths through the pass, as those of one shrinking do."""
        return replace(self, rewritten=[], coverage=[], needs=[])

    def explains(self, other: "Cause") -> bool:
        """Whether this failure, which has been shrunk, accounts for another. It never accounts for a worse one."""
        if self.severity > other.severity:
            return False
        alike = self.appearance == other.appearance
        by_appearance = "exception" in (self.kind, other.kind) or self.severity == Severity.UNTIDY
        if by_appearance or not (self.coverage or self.rewritten):
            return alike
        mine, theirs = set(self.coverage), set(other.coverage)
        # The same operator can be removed by two parts of a pass, such as a fusion and the dead-code sweep after it.
        if mine and theirs and len(mine & theirs) < _LEAST_SHARED_PATH * len(mine | theirs):
            return False
        # Two conditions that a rewrite forgets to test take the same path through it.
        if not set(self.needs) <= set(other.needs):
            return False
        if mine and mine <= theirs and alike:
            return True
        return bool(self.rewritten) and set(self.rewritten) <= set(other.rewritten) and (bool(mine) or alike)

    def is_same_as(self, later: "Cause") -> bool:
        """For two shrunk failures. The later may be the plainer form of this one."""
        return self.explains(later) or (self.appearance == later.appearance and later.explains(self))

    def is_repeated_by(self, later: "Cause") -> bool:
        """For two shrunk failures. A wrong result that needs more than this one did has another trigger."""
        return self.is_same_as(later) and not (later.severity == Severity.SILENT and self.unexplained_needs(later))

    def unexplained_needs(self, other: "Cause") -> set[str]:
        return set(other.needs) - {*self.needs, *_SPELLING, _NO_FLOAT}


def _oddities(program: "Program") -> list[str]:
    """After shrinking, the failure needs each."""
    found = {name for step in program.steps for name in step.keywords}
    uses = program.uses()
    if any(uses[value] > 1 for step in program.steps for value in step.ids):
        found.add("a second user")
    if any(uses[leaf.id] > 1 for leaf in program.leaves if leaf.kind != "input"):
        found.add("a shared weight")
    if any(leaf.fill == "normal" and "float" not in leaf.type.dtype for leaf in program.leaves):
        found.add(_NO_FLOAT)
    return sorted(found)


def cause_of(program: "Program", verdict: Verdict) -> Cause:
    mismatch = verdict.mismatch
    assert mismatch is not None
    needs = _oddities(program) if verdict.coverage else []
    coverage = sorted(verdict.coverage)
    return Cause(mismatch.kind, mismatch.origin, list(verdict.rewritten), coverage, needs, int(mismatch.severity))
