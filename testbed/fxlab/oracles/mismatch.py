"""What an oracle reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mismatch:
    """One difference from eager.

    `check` is source that fails on it in a reproducer, where `expected` and `actual` are the last call's results,
    `expected_inputs` and `actual_inputs` its flat arguments, `earlier` the graph's results before it, `eager` the
    reference, `graph` the transformed module and `net` the module that it was captured from.
    """

    kind: str
    message: str
    check: str = ""
    call: int = -1  # the call that showed it, or -1 if none was needed
    error: float | None = None
    tolerance: float | None = None
    traceback: str = ""
    origin: str = ""  # for an exception, its type and where it was raised
