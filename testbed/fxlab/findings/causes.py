"""Telling whether two failures have one cause. It is a heuristic: it can merge two causes or split one."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from fxlab.judge.verdict import Verdict
from fxlab.judge.wants import stem
from fxlab.oracles.mismatch import Severity

if TYPE_CHECKING:
    from fxgen import Program

_LEAST_SHARED_PATH = 0.7  # of the instructions that either failure ran
# One bug shows as any of these, by the program that it meets.
_WRONG_RESULT = ("values", "structure", "sizes", "state", "randomness")
_NO_FLOAT = "no float"
_SPELLING = ("dim", "dims", "device", "weight", "bias", "other")  # keywords that a plain call has too
_DTYPES = {"float32": "", "float64": "float64", "float16": "half precision", "bfloat16": "half precision"}
_VALUES = {"ties": "ties", **dict.fromkeys(("tiny", "large", "nan", "inf"), "extreme values")}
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
    # Only a baseline goes by these, since to merge two causes there turns a check green.
    traits: list[str] = field(default_factory=list)  # all that is unusual in the program and in its call
    operators: list[str] = field(default_factory=list)  # in the graph that the pass was given
    near_misses: list[str] = field(default_factory=list)  # digests of plainer programs, on which the pass was right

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
        # A graph often raises only because a wrong result goes on to an operator that can't take it.
        goes_on = self.severity == Severity.SILENT and other.kind == "error"
        if mine and mine <= theirs and (alike or goes_on):
            return True
        return bool(self.rewritten) and set(self.rewritten) <= set(other.rewritten) and (bool(mine) or alike)

    def is_same_as(self, later: "Cause") -> bool:
        """For two shrunk failures. The later may be the plainer form of this one."""
        return self.explains(later) or (self.appearance == later.appearance and later.explains(self))

    def is_repeated_by(self, later: "Cause") -> bool:
        """For two shrunk failures. A wrong result that needs more than this one did has another trigger."""
        return self.is_same_as(later) and not (later.severity == Severity.SILENT and self.unexplained_needs(later))

    def covers(self, other: "Cause", named: Collection[str] | None = None, is_shrunk: bool = True) -> bool:
        """Whether to accept this failure is to accept another: only if that needs all that this one did.

        Of the operators, only those count that the pass names, if they are known.
        """

        def among(operators: list[str]) -> set[str]:
            return {operator for operator in operators if named is None or operator in named}

        mine, theirs = among(self.rewritten), among(other.rewritten)
        if not (self.explains(other) and (mine == theirs if is_shrunk else mine <= theirs)):
            return False
        if self.kind == "exception" or self.severity == Severity.UNTIDY:
            # The line that raises is the cause, whichever unusual thing leads there.
            return not set(other.traits) < set(self.traits)
        return set(self.traits) <= set(other.traits) and among(self.operators) <= among(other.operators)

    def unexplained_needs(self, other: "Cause") -> set[str]:
        return set(other.needs) - {*self.needs, *_SPELLING, _NO_FLOAT}


def without_repeats(findings: list[Any]) -> list[Any]:
    """A worse form of one cause may be found after a milder one, which it then replaces."""

    def replaces(worse: Cause, milder: Cause) -> bool:
        return worse.severity < milder.severity and worse.covers(milder)

    return [found for found in findings if not any(replaces(other.cause, found.cause) for other in findings)]


def _needs(program: "Program") -> list[str]:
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


def _traits(program: "Program", verdict: Verdict) -> list[str]:
    """Those that shrinking tries to take away, so that a failure which still has one needs it."""
    found = set(_needs(program)) - {*_SPELLING, _NO_FLOAT}
    free = [leaf for leaf in program.leaves if leaf.fill == "normal" and leaf.kind != "layer"]
    found |= {_DTYPES.get(leaf.type.dtype, "integers") for leaf in free}
    found |= {_VALUES.get(scheduled.call.regime, "") for scheduled in verdict.calls[-1:]}
    tests = {
        "an odd layout": any(leaf.layout != "contiguous" for leaf in program.leaves),
        "a symbolic size": any(name.startswith("s") for name, _ in program.bindings),
        "a weight": any(leaf.kind != "input" for leaf in free),
        "a write": any(step.writes is not None for step in program.steps),
        "training": program.training,
    }
    return sorted((found | {name for name, holds in tests.items() if holds}) - {""})


def cause_of(program: "Program", verdict: Verdict) -> Cause:
    mismatch = verdict.mismatch
    assert mismatch is not None
    needs = _needs(program) if verdict.coverage else []
    coverage = sorted(verdict.coverage)
    operators = sorted({stem(node.operator) for node in verdict.nodes if node.kind.startswith("call")})
    return Cause(
        mismatch.kind, mismatch.origin, list(verdict.rewritten), coverage, needs, int(mismatch.severity),
        _traits(program, verdict), operators,
    )  # fmt: skip
