"""What an oracle reports."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

Key = tuple[str, str]  # ("output" | "input" | "state" | "gradient" | "earlier", where)


class Severity(IntEnum):
    """Worst first."""

    SILENT = 0  # a wrong result, with nothing to warn of it
    LATENT = 1  # it does harm only in some callers, or on some data
    LOUD = 2  # the user learns of it at once
    UNTIDY = 3  # the results are right
    OUTSIDE = 4  # it needs something outside the subject's domain


class Symptom(Enum):
    """What was seen. A mismatch's kind tells less: at other sizes, every one of these is of kind "sizes"."""

    VALUE = auto()
    DTYPE = auto()
    SHAPE = auto()
    DEVICE = auto()
    CONTAINER = auto()
    ACCEPTS = auto()  # the graph returns where eager raises
    METADATA = auto()
    SIDE_EFFECT = auto()
    ATTRIBUTION = auto()
    ACCURACY = auto()
    SHARES = auto()
    UNSHARES = auto()
    STRIDES = auto()
    BITS = auto()
    GUARD = auto()
    GRAPH_RAISES = auto()
    SUBJECT_RAISES = auto()
    FATAL = auto()  # a crash, a hang, or too much memory
    LINT = auto()
    STALE_META = auto()
    VAGUE_META = auto()  # it calls a size unknown that doesn't depend on data
    UNCOPYABLE = auto()
    UNVERIFIED = auto()
    DENIES_CHANGE = auto()
    NOT_IDEMPOTENT = auto()
    KEEPS_STATE = auto()
    LEFTOVER = auto()  # global state

    @property
    def severity(self) -> Severity:
        firsts = (Symptom.ACCURACY, Symptom.GRAPH_RAISES, Symptom.STALE_META)
        return Severity(sum(self.value >= first.value for first in firsts))


class Check(NamedTuple):
    """Source that fails on a mismatch in a reproducer, and the functions that it calls.

    There, `expected` and `actual` are the last call's results, `expected_inputs` and `actual_inputs` its flat
    arguments, `earlier` the graph's results before it, `eager` the reference, `graph` the transformed module and `net`
    the module that it was captured from.
    """

    source: str = ""
    functions: tuple[Callable[..., Any], ...] = ()
    before: str = ""  # what must be noted before the pass runs


def rerun(test: Callable[..., Any], *arguments: str, before: str = "", uses: tuple[Any, ...] = ()) -> Check:
    """A check that calls the oracle's own test: a function of torch alone that says what is wrong, if anything."""
    return Check(
        f"problem = {test.__name__}({', '.join(arguments)})\nassert not problem, problem", (test, *uses), before
    )


class Raised(NamedTuple):
    """The exception at the root of a mismatch."""

    type: str
    text: str
    frames: tuple[tuple[str, str], ...] = ()  # (file's name, function), outermost first


@dataclass(frozen=True)
class Mismatch:
    """One difference from eager. The message is for people; programs go by the other fields."""

    kind: str  # the name of an oracle, or of a failure that no oracle is needed for
    symptom: Symptom
    message: str
    check: Check = Check()
    places: tuple[Key, ...] = ()
    call: int = -1  # the call that showed it, or -1 if none was needed
    training: bool = False  # that call was made under autograd
    error: float | None = None
    tolerance: float | None = None
    raised: Raised | None = None
    traceback: str = ""
    origin: str = ""  # tells it from others of its kind: for an exception, its type and where it was raised
    details: Any = None  # a record of the oracle's own
    exemption: str = ""  # the name of the one that keeps it from failing the check, if any
    needs: str = ""  # that exemption's reason

    @property
    def severity(self) -> Severity:
        return Severity.OUTSIDE if self.needs else self.symptom.severity
