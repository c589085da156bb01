"""Keeping the checks on input sizes that tracing would forget."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from fxlab.passes._asserts.origins import Origin, origin_of_frames

_CONNECTIVES = {
    "eq": sympy.Eq, "ne": sympy.Ne, "lt": sympy.Lt, "le": sympy.Le, "gt": sympy.Gt, "ge": sympy.Ge,
    "sym_and": sympy.And, "sym_or": sympy.Or, "and_": sympy.And, "or_": sympy.Or, "sym_not": sympy.Not,
}  # fmt: skip
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


class Check(NamedTuple):
    expr: sympy.Basic
    origin: Origin
    guards: range  # the positions of the ShapeEnv's guards that it left


def recorded_checks(shape_env: ShapeEnv) -> list[Check]:
    return vars(shape_env).get("_recorded_checks", [])


def _as_written(node: Any) -> sympy.Basic:
    """Sympy knows that a size is positive, and makes `s0 > 0` plain True. The operands still say what was asked."""
    if (made := getattr(node, "_made_by", None)) is None:
        return node._expr
    connective, operands = made
    return connective(*map(_as_written, operands), evaluate=False)


def _noting(method: Callable[..., Any], connective: Any) -> Callable[..., Any]:
    def noted(*operands: Any) -> Any:
        result = method(*operands)
        if all(type(node) is SymNode and node is not result for node in operands) and type(result) is SymNode:
            result._made_by = connective, operands  # type: ignore[attr-defined]
        return result

    return noted


def _callers() -> Iterator[dict[str, Any]]:
    """From whoever called `torch._check` outwards."""
    frame = inspect.currentframe()
    while frame and (frame.f_code.co_filename in (__file__, torch.__file__)):
        frame = frame.f_back
    while frame:
        yield {"filename": frame.f_code.co_filename, "line": frame.f_lineno, "name": frame.f_code.co_name}
        frame = frame.f_back


def _recording(check_with: Callable[..., Any]) -> Callable[..., Any]:
    def check(error_type: Any, cond: Any, message: Any) -> None:
        if torch.compiler.is_dynamo_compiling() or not isinstance(cond, torch.SymBool):
            return check_with(error_type, cond, message)
        shape_env = getattr(cond.node, "shape_env", None)
        if shape_env is None or next(_callers())["filename"].startswith(_TORCH_FOLDER):
            return check_with(error_type, cond, message)
        first = len(shape_env.guards)
        check_with(error_type, cond, message)
        expr, origin = _as_written(cond.node), origin_of_frames(list(_callers()))
        # The ShapeEnv keeps conditions on data itself.
        if expr.free_symbols and not free_unbacked_symbols(expr) and not origin.in_branch:
            kept = Check(expr, origin, range(first, len(shape_env.guards)))
            vars(shape_env).setdefault("_recorded_checks", []).append(kept)
        return None

    return check


@contextmanager
def record_checks() -> Iterator[None]:
    """While this is open, symbolic tracing keeps each `torch._check` on input sizes for `insert_runtime_asserts`.

    Without it, a check that tracing had already assumed, such as that a size isn't 0, leaves no trace.
    """
    with ExitStack() as stack:
        for name, connective in _CONNECTIVES.items():
            stack.enter_context(mock.patch.object(SymNode, name, _noting(getattr(SymNode, name), connective)))
        stack.enter_context(mock.patch.object(torch, "_check_with", _recording(torch._check_with)))
        yield
