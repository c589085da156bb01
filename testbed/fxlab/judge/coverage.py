"""Which instructions of a pass ran, and what it compared: the feedback that steers the search."""

import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from torch import fx

from fxlab.judge.operands import layout_of
from fxlab.judge.verdict import Verdict
from fxlab.judge.wants import NodeView, Want
from fxlab.judge.watching import Watcher

_MAX_EVENTS = 50_000
_PLUMBING = ("__getattr__", "__getattribute__", "__setattr__", "__eq__", "__hash__", "<module>")  # they match nothing
LIBRARIES = frozenset({"torch", "sympy", "numpy", "fxgen", *sys.stdlib_module_names})
# A pass may leave its matching to these parts of torch.
_MATCHERS = (
    "torch._inductor.pattern_matcher", "torch._inductor.fx_passes", "torch.fx.passes.utils", "torch.ao.quantization.",
    "torch.fx.subgraph_rewriter", "torch.fx.experimental.optimization", "torch._export.passes",
)  # fmt: skip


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
    wants: list[Want] = field(default_factory=list)
    nodes: tuple[NodeView, ...] = ()
    dialect_operators: set[str] = field(default_factory=set)

    def add(self, code: CodeType, offsets: set[int]) -> None:
        self.instructions.update(_number(code.co_qualname, code.co_firstlineno, offset) for offset in offsets)
        lines = _lines_by_offset(code)
        self.lines.update((code.co_filename, lines[offset]) for offset in offsets & lines.keys())

    def record_in(self, verdict: Verdict) -> None:
        verdict.coverage, verdict.lines = frozenset(self.instructions), frozenset(self.lines)
        verdict.wants, verdict.nodes = tuple(self.wants), self.nodes
        verdict.dialect_operators = frozenset(self.dialect_operators)


def _may_match(module: str) -> bool:
    """Whether its code could be doing a pass's matching, wherever the pass itself is."""
    package = module.partition(".")[0]
    return module.startswith(_MATCHERS) or not (
        package in LIBRARIES or package in ("fxlab", "fxgen_program", "torchgen")
    )


class _Tracing:
    """Every call that a pass makes, however deep in torch, comes through `on_call`, so that does little."""

    def __init__(self, files: Collection[str], watcher: Watcher | None) -> None:
        self.files, self.watcher = files, watcher
        self.followed: dict[str, bool] = {}  # by file
        self.tracers: dict[int, tuple[Any, bool, CodeType]] = {}  # by the code's id, with whether it takes instructions
        self.offsets: dict[CodeType, set[int]] = {}
        self.events = 0

    def on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if not (followed := self.followed.get(code.co_filename)):
            if followed is None:
                file, module = code.co_filename, str(frame.f_globals.get("__name__"))
                self.followed[file] = followed = file in self.files or bool(self.watcher and _may_match(module))
            if not followed:
                return None
        if id(code) not in self.tracers:
            self.tracers[id(code)] = *self._tracer(code), code
        tracer, by_instruction, _ = self.tracers[id(code)]
        # Instructions, not lines: each clause of `a and b and c` is a step towards the pattern.
        # From Python 3.13, asking for them has no effect on a frame that has no tracer yet.
        frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = tracer, False, by_instruction
        return tracer

    def _tracer(self, code: CodeType) -> tuple[Any, bool]:
        watcher, covered = self.watcher, code.co_filename in self.files
        sites = {}
        if watcher and code.co_name not in _PLUMBING:
            # What a framework compares with on its own account is the same for every pass.
            layout = layout_of(code.co_filename, code)
            sites = layout.sites if covered else layout.open_sites
        ran = self.offsets.setdefault(code, set()) if covered else None

        def local(frame: FrameType, event: str, arg: Any) -> Any:
            offset = frame.f_lasti
            if ran is not None:
                ran.add(offset)
                self.events += 1
                if self.events > _MAX_EVENTS:
                    sys.settrace(None)
            if watcher and event == "opcode":
                if offset in sites:
                    watcher.see(frame, sites[offset])
                    frame.f_trace_opcodes = covered or watcher.left > 0
            elif watcher and event == "return" and (caller := frame.f_back) and caller.f_trace_opcodes:
                ends = layout_of(caller.f_code.co_filename, caller.f_code).ends
                watcher.returned[id(caller.f_code)][ends[caller.f_lasti // 2]] = arg
            return local

        return local, covered or bool(sites)


@contextmanager
def covering(files: Collection[str], seen: Coverage, graph: fx.Graph | None = None) -> Iterator[None]:
    """Adds to `seen` what is run in `files`, and what is wanted of `graph`.

    It stands back for a debugger or coverage.py.
    """
    if sys.gettrace() is not None or not (files or graph):
        yield
        return
    watcher = Watcher(graph) if graph else None
    # Of a list of passes, those that get the graph that the first got are watched.
    watcher = watcher if watcher and watcher.nodes and seen.nodes in ((), watcher.nodes) else None
    tracing = _Tracing(files, watcher)
    # Python 3.12 reports instructions only if some frame has asked for them before tracing starts.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(tracing.on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        for code, ran in tracing.offsets.items():
            seen.add(code, ran)
        if watcher:
            seen.nodes = watcher.nodes
            seen.dialect_operators |= watcher.dialect_operators
            seen.wants += watcher.wants.values()
