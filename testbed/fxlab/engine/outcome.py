"""What came of one program."""

from dataclasses import dataclass, field
from typing import Any

from fxlab.oracles.mismatch import Mismatch

PASSED, FAILED, KNOWN, OUTSIDE = "passed", "failed", "known", "outside"
SKIPPED, CAPTURE, UNSTABLE = "skipped", "capture", "unstable"


@dataclass
class Outcome:
    status: str
    fired: bool = False
    reason: str = ""  # why it was skipped or blamed on capture, or which known finding it is
    mismatch: Mismatch | None = None
    calls: list[Any] = field(default_factory=list)  # the (Call, role) pairs that lead to the mismatch
    rewritten: tuple[str, ...] = ()  # operators that the pass removed
    coverage: frozenset[int] = frozenset()
    seconds: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # for a finding: the diff, the diverging node and so on
    poisoned: bool = False  # the process can't be used again


class Stop(Exception):
    """Ends a trial early."""

    def __init__(self, status: str, reason: str = "", mismatch: Mismatch | None = None) -> None:
        self.status, self.reason, self.mismatch = status, reason, mismatch
