"""Which instructions of a pass ran: the feedback that steers the search."""

import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import FrameType
from typing import Any

_MAX_EVENTS = 50_000


@lru_cache(maxsize=1 << 14)
def _number(*place: Any) -> int:
    """The same in every process, which `hash` isn't."""
    return zlib.crc32(repr(place).encode())


@contextmanager
def covering(files: Collection[str], seen: set[int]) -> Iterator[None]:
    """Adds to `seen` a number for each instruction run in `files`. It stands back for a debugger or coverage.py."""
    if not files or sys.gettrace() is not None:
        yield
        return
    tracers: dict[tuple[str, int], Any] = {}
    offsets: dict[tuple[str, int], set[int]] = {}
    events = 0

    def tracer(ran: set[int]) -> Any:
        def local(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal events
            ran.add(frame.f_lasti)
            if (events := events + 1) > _MAX_EVENTS:
                sys.settrace(None)
            return local

        return local

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        # Instructions, not lines: each clause of `a and b and c` is a step towards the pattern.
        frame.f_trace_opcodes = True
        function = frame.f_code.co_qualname, frame.f_code.co_firstlineno
        if function not in tracers:
            tracers[function] = tracer(offsets.setdefault(function, set()))
        return tracers[function]

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        seen.update(_number(*function, offset) for function, ran in offsets.items() for offset in ran)
