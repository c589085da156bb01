"""Calls that torch accepts, and that nobody writes in a model, since they compute nothing of use."""

from typing import Any

import torch
from torch import fx

from fxlab.judge.fingerprint import Fingerprint
from fxlab.judge.kernels import unwrapped

_ADD_A_DIMENSION = ("unsqueeze", "unsqueeze_copy", "stack")
_ALONG_A_DIMENSION = {"dim", "dim0", "reduction"}  # among the names of its arguments and its tags
_CONVERSIONS = ("clone", "copy", "mul", "rsub", "add", "sub", "masked_fill", "where")  # how a mask becomes numbers


def _value(node: Any) -> torch.Tensor | None:
    value = node.meta.get("val") if isinstance(node, fx.Node) else None
    return value if isinstance(value, torch.Tensor) else None


def degenerate_call(graph: Fingerprint) -> str:
    """The first that the graph has, or ""."""
    for row in graph.rows:
        overload, operand = unwrapped(row.target), _value(row.args[0]) if row.args else None
        if not isinstance(overload, torch._ops.OpOverload) or operand is None:
            continue
        traits = {each.name for each in (*overload._schema.arguments, *overload.tags)}
        if operand.dim() == 0 and traits & _ALONG_A_DIMENSION and row.operator not in _ADD_A_DIMENSION:
            return "an operator that works along a dimension, on a tensor that has none"
        is_a_function = "pointwise" in traits and row.operator not in _CONVERSIONS
        result = _value(row.node)
        if operand.dtype == torch.bool and is_a_function and result is not None and result.is_floating_point():
            return "a function of real numbers, on booleans"
    return ""
