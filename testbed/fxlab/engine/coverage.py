"""Which instructions of a pass ran: the feedback that steers the search."""

import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_MAX_EVENTS = 50_000


@contextmanager
def covering(files: Collection[str], seen: set[int]) -> Iterator[None]:
    """Adds to `seen` a number for each instruction run in `files`. It stands back for a debugger or coverage.py."""
    if not files or sys.gettrace() is not None:
        yield
        return
    events: list[tuple[Any, int]] = []

    def local(frame: FrameType, event: str, arg: Any) -> Any:
        events.append((frame.f_code, frame.f_lasti))
        if len(events) > _MAX_EVENTS:
            sys.settrace(None)
        return local

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        # Instructions, not lines: each clause of `a and b and c` is a step towards the pattern.
        frame.f_trace_opcodes = True
        return local

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        places = {(code.co_qualname, code.co_firstlineno, offset) for code, offset in events}
        seen.update(zlib.crc32(repr(place).encode()) for place in places)
