"""What came of one case."""

from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING

from fxlab.judge.outline import GraphOutline
from fxlab.judge.wants import NodeView, Want
from fxlab.oracles.mismatch import Mismatch

if TYPE_CHECKING:  # so that a report can be read without torch
    from fxlab.judge.case import Scheduled

NO_KERNEL = "the pass gives an operator that has no kernel"  # a reason for skipping starts so


class Status(Enum):
    PASSED = "passed"
    FAILED = "failed"
    OUTSIDE = "outside the contract"  # it failed, but that is no defect
    SKIPPED = "skipped"
    CAPTURE = "blamed on capture"
    UNSTABLE = "unstable"  # rounding decides all of its results


@dataclass
class Explanation:
    """For the reader of a finding."""

    diff: str = ""
    node: str | None = None  # the first whose result differs from the untouched graph's
    guilty: str | None = None  # which of a list of passes
    produced: str = ""  # source that rebuilds the graph that the pass gave
    before: GraphOutline | None = None  # the graphs to draw. A pass that raises, or hides its graph, has none after it
    after: GraphOutline | None = None


@dataclass
class Verdict:
    status: Status = Status.PASSED
    reason: str = ""  # why it was skipped or blamed on capture
    mismatch: Mismatch | None = None
    calls: list["Scheduled"] = field(default_factory=list)  # those that lead to the mismatch
    fired: bool = False
    opaque: bool = False  # the subject gave a callable, and there is no telling whether it rewrote anything
    rewritten: tuple[str, ...] = ()  # operators that the pass removed
    only_swept: bool = False  # and none of them fed an output
    graph_size: int = 0  # the calls in the graph that the pass was given
    elements: int = 0  # in eager's results
    elements_judged: int = 0
    less_accurate: bool = False  # on extreme values only
    coverage: frozenset[int] = frozenset()  # the instructions of the pass that ran
    lines: frozenset[tuple[str, int]] = frozenset()  # the same as files and lines
    wants: tuple[Want, ...] = ()  # the comparisons that the pass made
    nodes: tuple[NodeView, ...] = ()  # of the graph that they refer to
    dialect_operators: frozenset[str] = frozenset()  # those of a host's dialect that it looked for
    seconds: dict[str, float] = field(default_factory=dict)
    explanation: Explanation = field(default_factory=Explanation)
    takes: tuple[str, ...] = ()  # what each pass turned out to take, which its signature may not have said
    poisoned: bool = False  # the process can't be used again
    outside_precondition: bool = False
    exemption: str = ""  # the one under which it was skipped
    screened: bool = False  # a quick trial found nothing wrong, which is worth no more than a sketch's verdict
    spoilt: bool = False  # the case asked for a spoilt result, and there was something to spoil

    @property
    def counts_towards_a_green(self) -> bool:
        return self.status is Status.PASSED and (self.fired or self.opaque) and not self.outside_precondition

    @property
    def failed(self) -> bool:
        return self.status is Status.FAILED


class Stop(Exception):
    """Ends a trial early."""

    def __init__(self, status: Status, reason: str = "", mismatch: Mismatch | None = None) -> None:
        self.status, self.reason, self.mismatch = status, reason, mismatch


def failure(mismatch: Mismatch) -> Stop:
    return Stop(Status.FAILED, mismatch=mismatch)
