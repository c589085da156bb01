"""Which line of the user's program asked for a condition, as far as the ShapeEnv still knows."""

import ast
import linecache
import os
import re
import sys
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import fx

TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_BRANCHING_FILES = tuple(os.path.join("_higher_order_ops", name) for name in ("cond.py", "while_loop.py"))
_CHECKS = ("_check", *(f"_check_{end}" for end in ("index", "value", "type", "not_implemented", "is_size", "with")))
_CALLED = re.compile(r"(\w+)\s*\(")
_DYNAMO_LOCATION = re.compile(r"(?P<code>.*)  # (?P<file>.+):(?P<line>\d+) in (?P<function>\S+)", re.DOTALL)
_TRACE_FRAME = re.compile(r'File "(?P<file>[^"]+)", line \d+, in (?P<function>\S+)\n?(?P<code>.*)')

Function = tuple[str, str]  # the file's base name and the function's name


class Origin(NamedTuple):
    function: Function | None = None
    line: int = 0
    code: str = ""
    in_branch: bool | None = None  # whether torch.cond or while_loop was tracing a body; None if unknown
    file: str = ""

    @property
    def is_check(self) -> bool:
        called = set(_CALLED.findall(self.code))
        return not called.isdisjoint(_CHECKS) or bool(called and called & _other_names_of_checks(self.file))

    def describe(self) -> str:
        return f"{self.function[0]}:{self.line} {self.code}".rstrip() if self.function else ""


def _other_names_of_checks(file: str) -> set[str]:
    """Those that the file's source gives to `torch._check` and its kin, and those that its module has for them."""
    return _aliases(file, "".join(linecache.getlines(file)))


@lru_cache(maxsize=64)
def _aliases(file: str, source: str) -> set[str]:
    checks = [vars(torch).get(name) for name in _CHECKS]
    scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    scope = next((scope for scope in scopes if scope.get("__file__") == file), {}) if os.path.isfile(file) else {}
    names = {name for name, value in scope.items() if any(value is check for check in checks if check)}
    for node in ast.walk(ast.parse(source if "_check" in source and file.endswith(".py") else "")):
        if isinstance(node, ast.alias) and node.name in _CHECKS and node.asname:
            names.add(node.asname)
        elif isinstance(node, ast.Assign) and _last_name(node.value) in (*_CHECKS, *names):
            names.update(map(_last_name, node.targets))
    return names - {""}


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _user_origin(file: str, line: int, function: str, in_branch: bool | None = None) -> Origin:
    return Origin((os.path.basename(file), function), line, linecache.getline(file, line).strip(), in_branch, file)


def origins_of_stacks(stacks: list[Any]) -> list[Origin]:
    """One origin for each CapturedTraceback. Export and dynamo empty theirs when they finish."""
    kept = [stack.tb for stack in stacks if stack.tb is not None]
    traces = torch._C._profiler.symbolize_tracebacks(kept) if kept else []
    # Equal frames come back as one object, and checks made in a loop have equal stacks.
    keys = [tuple(map(id, frames)) for frames in traces]
    distinct = {key: origin_of_frames(frames) for key, frames in dict(zip(keys, traces)).items()}
    origins = map(distinct.__getitem__, keys)
    return [Origin() if stack.tb is None else next(origins) for stack in stacks]


def origin_of_frames(innermost_first: list[dict[str, Any]]) -> Origin:
    in_branch = any(
        f["filename"].endswith(_BRANCHING_FILES) or f["name"] == "speculate_branch" for f in innermost_first
    )
    for frame in innermost_first:
        file = frame["filename"]
        # Beyond a frame that replays a graph, the stack shows who asked for the replay, not who wrote the check.
        if file.startswith("<eval_with_key") or frame["name"] in ("run_node", "call_node"):
            break
        if not file.startswith(TORCH_FOLDER):
            return _user_origin(file, frame["line"], frame["name"], in_branch)
    return Origin(in_branch=in_branch)


def origin_of_location(location: Any) -> Origin:
    """The origin in a ShapeEnv's `SLoc`, which it keeps for guards and for the ends of ranges."""
    if match := _DYNAMO_LOCATION.fullmatch(location.maybe_user_loc or ""):
        function = os.path.basename(match["file"]), match["function"]
        return Origin(function, int(match["line"]), match["code"], file=match["file"])
    frame = location.framework_loc
    if frame is None or isinstance(frame, str) or frame.filename.startswith(TORCH_FOLDER):
        return Origin()
    return _user_origin(frame.filename, frame.lineno, frame.name)


def origins_of_node(node: fx.Node) -> list[Origin]:
    """The frames of a node's stack trace, outermost first."""
    frames = _TRACE_FRAME.finditer(node.meta.get("stack_trace") or "")
    return [
        Origin((os.path.basename(frame["file"]), frame["function"]), code=frame["code"], file=frame["file"])
        for frame in frames
    ]
