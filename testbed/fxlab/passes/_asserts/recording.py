"""Keeping the checks on input sizes that tracing would forget."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
from torch.fx.experimental import _config
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from fxlab.passes._asserts.origins import TORCH_FOLDER, Origin, origin_of_frames

_CONNECTIVES = {
    "eq": sympy.Eq, "ne": sympy.Ne, "lt": sympy.Lt, "le": sympy.Le, "gt": sympy.Gt, "ge": sympy.Ge,
    "sym_and": sympy.And, "sym_or": sympy.Or, "and_": sympy.And, "or_": sympy.Or, "sym_not": sympy.Not,
}  # fmt: skip


class RecordedCheck(NamedTuple):
    expr: sympy.Basic
    origin: Origin


def recorded_checks(shape_env: ShapeEnv) -> list[RecordedCheck]:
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


def _callers(frame: FrameType | None) -> Iterator[dict[str, Any]]:
    while frame:
        yield {"filename": frame.f_code.co_filename, "line": frame.f_lineno, "name": frame.f_code.co_name}
        frame = frame.f_back


def _record(node: SymNode, frame: FrameType | None) -> None:
    """`frame` is that of torch's `expect_true`. Torch's own kernels make checks too, and those aren't kept."""
    if not (frame and (frame := frame.f_back) and frame.f_code.co_name == "_check_with"):
        return
    while frame and frame.f_code.co_filename == torch.__file__:
        frame = frame.f_back
    # The ShapeEnv keeps conditions on data itself.
    if frame is None or frame.f_code.co_filename.startswith(TORCH_FOLDER) or not (node.has_hint() and node.hint):
        return
    expr, origin = _as_written(node), origin_of_frames(list(_callers(frame)))
    if expr.free_symbols and not free_unbacked_symbols(expr) and not origin.in_branch:
        vars(node.shape_env).setdefault("_recorded_checks", []).append(RecordedCheck(expr, origin))


class _Recording:
    """It stands in for a method. A wrapper would be on the stack, and torch would take it for the user's line."""

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, node: SymNode | None, owner: type) -> Any:
        if node is not None:
            _record(node, sys._getframe(1))
        return self.method.__get__(node, owner)


@contextmanager
def record_checks() -> Iterator[None]:
    """While this is open, symbolic tracing keeps each `torch._check` on input sizes for `insert_runtime_asserts`.

    Without it, a check that tracing had already assumed, such as that a size isn't 0, leaves no trace. Sizes that
    are equal in the example get a symbol each, so that a check can tell them apart.
    """
    with ExitStack() as stack:
        stack.enter_context(_config.patch(use_duck_shape=False))  # type: ignore[attr-defined]
        for name, connective in _CONNECTIVES.items():
            stack.enter_context(mock.patch.object(SymNode, name, _noting(getattr(SymNode, name), connective)))
        stack.enter_context(mock.patch.object(SymNode, "expect_true", _Recording(SymNode.expect_true)))
        yield
