"""Which instructions of a pass ran: the feedback that steers the search."""

import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from fxlab.judge.verdict import Verdict

_MAX_EVENTS = 50_000


@lru_cache(maxsize=1 << 14)
def _number(*place: Any) -> int:
    """The same in every process, which `hash` isn't."""
    return zlib.crc32(repr(place).encode())


@lru_cache(maxsize=1 << 10)
def _lines_by_offset(code: CodeType) -> dict[int, int]:
    return {offset: line for start, end, line in code.co_lines() if line for offset in range(start, end, 2)}


@dataclass
class Coverage:
    instructions: set[int] = field(default_factory=set)
    lines: set[tuple[str, int]] = field(default_factory=set)

    def add(self, code: CodeType, offsets: set[int]) -> None:
        self.instructions.update(_number(code.co_qualname, code.co_firstlineno, offset) for offset in offsets)
        lines = _lines_by_offset(code)
        self.lines.update((code.co_filename, lines[offset]) for offset in offsets & lines.keys())

    def record_in(self, verdict: Verdict) -> None:
        verdict.coverage, verdict.lines = frozenset(self.instructions), frozenset(self.lines)


@contextmanager
def covering(files: Collection[str], seen: Coverage) -> Iterator[None]:
    """Adds to `seen` what is run in `files`. It stands back for a debugger or coverage.py."""
    if not files or sys.gettrace() is not None:
        yield
        return
    tracers: dict[CodeType, Any] = {}
    offsets: dict[CodeType, set[int]] = {}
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
        if (code := frame.f_code) not in tracers:
            tracers[code] = tracer(offsets.setdefault(code, set()))
        # Instructions, not lines: each clause of `a and b and c` is a step towards the pattern.
        # From Python 3.13, asking for them has no effect on a frame that has no tracer yet.
        frame.f_trace = tracers[code]
        frame.f_trace_opcodes = True
        return tracers[code]

    # Python 3.12 reports instructions only if some frame has asked for them before tracing starts.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        for code, ran in offsets.items():
            seen.add(code, ran)
