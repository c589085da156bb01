"""What a direct rule returns, and the steps that several rules share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from fxlab.passes._shapes.layouts import Layout, dense_strides, row_major, symbolic_strides
from fxlab.passes._shapes.sizes import Size, example_of
from fxlab.passes._shapes.specs import Spec

Sizes = tuple[Any, ...]  # integers and `Size`s

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
# Complex, quantized and 8-bit floating types have too many exceptions.
DTYPES = frozenset((*FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))


class Unsure(Exception):
    """The rule doesn't cover this call."""


class New(NamedTuple):
    """A tensor in memory of its own."""

    sizes: Sizes
    strides: Sizes
    dtype: torch.dtype
    is_differentiable: bool = True
    device: torch.device | None = None  # None: the operands'


# What a batch norm gives in place of the statistics that it didn't compute. No other result is empty.
NO_STATISTIC = {dtype: New((0,), (1,), dtype, is_differentiable=False) for dtype in FLOATS}


class View(NamedTuple):
    """A view of the call's first tensor."""

    sizes: Sizes
    strides: Sizes
    offset: Any
    is_differentiable: bool = True


class Itself(NamedTuple):
    """The call's first tensor."""

    is_written: bool = False


class Writing(NamedTuple):
    """The result of a call that also updates running statistics."""

    result: Any


def require(condition: Any) -> None:
    if not condition:
        raise Unsure


def examples(sizes: Sequence[Any]) -> tuple[int, ...]:
    return tuple(map(example_of, sizes))


def is_size(value: Any) -> bool:
    return type(value) is int or type(value) is Size


def size_list(*given: Any) -> Sizes:
    """The sizes in `f(2, 3)` or `f([2, 3])`."""
    sizes = tuple(given[0]) if len(given) == 1 and isinstance(given[0], (list, tuple)) else given
    require(given and all(map(is_size, sizes)))
    return sizes


def dimension(dim: Any, rank: int) -> int:
    require(type(dim) is int and -rank <= dim < rank)
    return dim % rank


def dimensions(dims: Any, rank: int) -> list[int]:
    found = [dimension(dim, rank) for dim in (dims if isinstance(dims, (list, tuple)) else [dims])]
    require(len(set(found)) == len(found))
    return found


def replaced(sizes: Sizes, dim: int, *new: Any) -> Sizes:
    return (*sizes[:dim], *new, *sizes[dim + 1 :])


def agreed(first: Any, second: Any) -> Any:
    """The simpler of two sizes that the operator needs equal."""
    require(example_of(first) == example_of(second) and first == second)
    return second if type(second) is int else first


def float_dtype(x: Spec, *others: Spec | None) -> torch.dtype:
    require(x.dtype in FLOATS and all(other is None or other.dtype is x.dtype for other in others))
    return x.dtype


def require_sizes(sizes: Sizes, *tensors: Spec | None) -> None:
    require(all(each is None or (len(each.sizes) == len(sizes) and each.sizes == sizes) for each in tensors))


def broadcast(shapes: Sequence[Sizes]) -> Sizes:
    rank = max(map(len, shapes))
    result = [1] * rank
    for sizes in shapes:
        for dim, size in enumerate(sizes, rank - len(sizes)):
            if size is not result[dim] and size != 1:
                result[dim] = size if result[dim] == 1 else agreed(result[dim], size)
    return tuple(result)


def contiguous(sizes: Sequence[Any], dtype: torch.dtype) -> New:
    return New(tuple(sizes), dense_strides(sizes, row_major(len(sizes))), dtype)


def in_format_of(x: Spec, sizes: Sequence[Any], dtype: torch.dtype) -> New:
    """Channels-last for an image on the CPU that is so beyond doubt, and contiguous for anything that looks so."""
    if looks_contiguous(x):
        return contiguous(sizes, dtype)
    require(len(x.sizes) == 4 and x.device.type == "cpu" and x.layout.is_channels_last())
    require(1 not in x.layout.sizes[1:] and dtype is torch.float32)
    return New(tuple(sizes), dense_strides(sizes, x.layout.suggested_order()), dtype)


def laid_out(sizes: Sizes, layout: Layout, dtype: torch.dtype) -> New:
    return New(sizes, symbolic_strides(sizes, layout), dtype)


def is_contiguous(x: Spec) -> bool:
    expected = 1
    for size, stride in zip(reversed(x.sizes), reversed(x.strides)):
        if size != 1 and stride != expected:
            return False
        expected = expected * size
    return True


def is_plainly_contiguous(x: Spec) -> bool:
    """Whether even the dimensions of size 1 have the strides of a new tensor."""
    return x.layout.strides == dense_strides(x.layout.sizes, row_major(len(x.sizes)))


def looks_contiguous(x: Spec) -> bool:
    """Whether kernels that choose between the two formats take `x` for contiguous rather than channels-last."""
    return x.layout.suggested_order() == row_major(len(x.sizes))
