"""Operators that a capture would take apart, and that a pass wants whole. Its backend's partitioner keeps them so."""

from collections.abc import Collection, Mapping
from functools import cache
from operator import attrgetter
from typing import Any

import torch

from fxlab.plugins import to_keep_for

PLAIN_CAST = "_to_copy.default"  # keeping it changes a whole capture, so that is left to the host


@cache
def core_table() -> Mapping[Any, Any]:
    return torch._decomp._core_aten_decompositions_post_autograd()


def overload_named(name: str) -> Any:
    """For a name such as "linear.default"."""
    return attrgetter(name)(torch.ops.aten)


def _is_taken_apart(op: Any) -> bool:
    # The copy of a view is made again from the view, if that stays.
    view = getattr(torch.ops.aten, op._opname.removesuffix("_copy"), None)
    if getattr(view := getattr(view, op._overloadname, None), "is_view", False):
        op = view
    return op in core_table() or op._can_decompose() or op._opname == "linalg_vector_norm"


@cache
def decomposed_overloads(operator: str) -> tuple[str, ...]:
    """`operator` is a name such as "aten::linear.default", or "aten::linear" for all its overloads."""
    namespace, _, rest = operator.partition("::")
    name, _, overload = rest.partition(".")
    packet = getattr(torch.ops.aten, name, None) if namespace == "aten" else None
    overloads = [getattr(packet, each) for each in packet.overloads() if overload in ("", each)] if packet else []
    functional = [op for op in overloads if not (op.is_view or op._schema.is_mutable)]
    return tuple(op.__name__ for op in functional if torch._C._dispatch_has_kernel(op.name()) and _is_taken_apart(op))


def still_to_keep(kept: Collection[str], operators: Collection[str]) -> tuple[str, ...]:
    """Those of the `kept` overloads that make a difference to a graph of these operators."""
    present = {operator.removeprefix("aten::") for operator in operators} | to_keep_for(operators)
    return tuple(name for name in kept if name in present)
