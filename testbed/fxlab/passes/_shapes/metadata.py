"""Describing a tensor as PyTorch's `TensorMetadata`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sympy
import torch
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes._shapes.layouts import Layout, Order, channels_last, row_major
from fxlab.passes._shapes.quantized import quantization_of
from fxlab.passes._shapes.trees import SYM_TYPES

_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)


def tensor_metadata(tensor: torch.Tensor) -> TensorMetadata:
    """What `propagate_shapes` records in `meta["tensor_meta"]` for a real or fake tensor. It adds no guard."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"tensor_metadata takes a tensor, not {type(tensor).__name__}")
    return describe(tensor)


def describe(tensor: torch.Tensor) -> TensorMetadata:
    if tensor.is_nested and tensor.layout is torch.strided:
        raise TypeError("a strided nested tensor has no shape; use layout=torch.jagged")
    has_strides = tensor.layout is torch.strided
    dtype, qparams = quantization_of(tensor) or (tensor.dtype, {})
    return TensorMetadata(
        tensor.shape,
        dtype,
        tensor.requires_grad,
        tensor.stride() if has_strides else (),
        _memory_format(tensor) if has_strides else None,
        bool(qparams),
        qparams,
    )


def _memory_format(tensor: torch.Tensor) -> torch.memory_format | None:
    if not tensor._has_symbolic_sizes_strides:
        return next((each for each in _FORMATS if tensor.is_contiguous(memory_format=each)), None)
    return memory_format(tensor.shape, tensor.stride(), Layout.of(tensor))


def memory_format(sizes: Sequence[Any], strides: Sequence[Any], layout: Layout) -> torch.memory_format | None:
    """The format that a tensor has at every size. `layout` is the tensor's at the example sizes."""
    rank = len(sizes)
    order: Order | None
    if layout.is_contiguous():
        found, order = torch.contiguous_format, row_major(rank)
    elif layout.is_channels_last():
        found, order = _FORMATS[rank - 3], channels_last(rank)
    else:
        return None
    if torch.SymInt not in map(type, (*sizes, *strides)):
        return found
    # Any order fits a dimension of size 0 or 1, so where that is an accident of the example, it shows nothing.
    if any(type(size) is not int and example < 2 for size, example in zip(sizes, layout.sizes)):
        return None
    sizes, strides = (tuple(map(expression_of, each)) for each in (sizes, strides))
    return found if 0 in sizes or _packed(sizes, strides, order) else None


def expression_of(size: Any) -> Any:
    if type(size) is int:
        return size
    expr = size.node.expr
    return int(expr) if expr.is_Integer else expr


def fingerprint(value: Any) -> Any:
    """Equal for values with equal metadata. Comparing these adds no guard."""
    if isinstance(value, torch.Tensor):
        value = describe(value)._replace(requires_grad=False)
    if isinstance(value, (tuple, list)):
        return tuple(map(fingerprint, value))
    if isinstance(value, dict):
        return tuple((key, fingerprint(item)) for key, item in value.items())
    return value.node.expr if isinstance(value, SYM_TYPES) else value


def is_packed(tensor: torch.Tensor, order: Order) -> bool:
    return _packed(*(tuple(map(expression_of, each)) for each in (tensor.shape, tensor.stride())), order)


@lru_cache(maxsize=4096)
def _packed(sizes: tuple[Any, ...], strides: tuple[Any, ...], order: Order) -> bool:
    """Whether there are no gaps at any size: `x[:, :2]` has none only while `x` is 2 wide."""
    expected: Any = 1
    for dim in order:
        if sizes[dim] != 1 and strides[dim] != expected and _unclamped(strides[dim]) != _unclamped(expected):
            return False
        expected *= sizes[dim]
    return True


def _unclamped(size: Any) -> Any:
    """Torch writes a size in a stride as `Max(1, size)`, which differs only for a tensor that is empty."""

    def is_clamp(part: Any) -> bool:
        return type(part).__name__ == "Max" and 1 in part.args

    def inner(part: Any) -> Any:
        return part.func(*(argument for argument in part.args if argument != 1))

    return sympy.expand(sympy.sympify(size).replace(is_clamp, inner))
