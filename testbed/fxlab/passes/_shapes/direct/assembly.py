"""Direct rules for the operators that make, join, gather and reduce tensors, or read their metadata."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from fxlab.passes._shapes.direct import views
from fxlab.passes._shapes.direct.elementwise import copy_to
from fxlab.passes._shapes.direct.results import (
    DTYPES,
    FLOATS,
    New,
    agreed,
    broadcast,
    contiguous,
    dimension,
    dimensions,
    examples,
    is_plainly_contiguous,
    is_size,
    laid_out,
    looks_contiguous,
    replaced,
    require,
    size_list,
)
from fxlab.passes._shapes.layouts import Layout, dense_strides, dimensions_before_index, indexed_layout, row_major
from fxlab.passes._shapes.specs import Spec

_CPU = torch.device("cpu")


def blank(size: Any, /, *, dtype: Any = None, layout: Any = None, device: Any = None, pin_memory: Any = None) -> New:
    """`zeros`, `ones` and `empty`."""
    require(layout in (None, torch.strided) and not pin_memory and (dtype is None or dtype in DTYPES))
    require(type(device) is torch.device and (device == _CPU or device.index is not None))  # "cuda" is the current one
    made = contiguous(size_list(size), dtype or torch.get_default_dtype())
    return made._replace(is_differentiable=False, device=device)


def new_blank(x: Spec, size: Any, /, *, dtype: Any = None, device: Any = None, **options: Any) -> New:
    return blank(size, dtype=dtype or x.dtype, device=device or x.device, **options)


def blank_like(x: Spec, /, **options: Any) -> New:
    return copy_to(x, **options)._replace(is_differentiable=False)


def full_like(x: Spec, value: Any, /, **options: Any) -> New:
    require(type(value) in (int, float, bool))
    return blank_like(x, **options)


def arange(*bounds: Any, dtype: Any = None, **options: Any) -> New:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    require(is_size(start) and is_size(end) and type(step) is int and step > 0 and dtype is not torch.bool)
    return blank([(end - start + (step - 1)) // step], dtype=dtype or torch.int64, **options)


def _common_sizes(tensors: Sequence[Spec], skipped: int | None = None) -> tuple[Any, ...]:
    sizes = tensors[0].sizes
    for x in tensors[1:]:
        require(x.dtype is tensors[0].dtype)
        pairs = enumerate(zip(sizes, x.sizes, strict=True))
        sizes = tuple([size if dim == skipped else agreed(size, other) for dim, (size, other) in pairs])
    return sizes


def cat(tensors: Sequence[Spec], /, dim: int = 0) -> New:
    rank = len(tensors[0].sizes)
    dim = dimension(dim, rank)
    sizes = replaced(_common_sizes(tensors, dim), dim, sum(x.sizes[dim] for x in tensors))
    orders = {x.layout.suggested_order() for x in tensors}
    return New(sizes, dense_strides(sizes, orders.pop() if len(orders) == 1 else row_major(rank)), tensors[0].dtype)


def stack(tensors: Sequence[Spec], /, dim: int = 0) -> New:
    sizes, first = _common_sizes(tensors), tensors[0]
    dim = dimension(dim, len(sizes) + 1)
    raised = views.unsqueeze(first, dim)
    raised_order = Layout(examples(raised.sizes), examples(raised.strides)).suggested_order()
    require(looks_contiguous(first) and raised_order == row_major(len(sizes) + 1))
    return contiguous((*sizes[:dim], len(tensors), *sizes[dim:]), first.dtype)


def repeat(x: Spec, /, *repeats: Any) -> New:
    counts = size_list(*repeats)
    require(len(counts) >= len(x.sizes))
    sizes = (1,) * (len(counts) - len(x.sizes)) + x.sizes
    return contiguous([size * count for size, count in zip(sizes, counts)], x.dtype)


def pad(x: Spec, widths: Any, /, mode: str = "constant", value: Any = None) -> New:
    widths, sizes = size_list(widths), list(x.sizes)
    require(mode == "constant" and len(widths) <= 2 * len(sizes) and all(width >= 0 for width in widths))
    require(is_plainly_contiguous(x))
    for count, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), start=1):
        sizes[-count] = sizes[-count] + before + after
    return contiguous(sizes, x.dtype)


def constant_pad(x: Spec, widths: Any, value: Any = 0, /) -> New:
    return pad(x, widths, "constant", value)


def index_select(x: Spec, dim: int, index: Spec, /) -> New:
    (count,) = index.sizes
    require(index.dtype is torch.int64)
    return contiguous(replaced(x.sizes, dimension(dim, len(x.sizes)), count), x.dtype)


def gather(x: Spec, dim: int, index: Spec, /) -> New:
    dim, pairs = dimension(dim, len(x.sizes)), zip(index.sizes, x.sizes, strict=True)
    require(index.dtype is torch.int64 and all(at == dim or part <= whole for at, (part, whole) in enumerate(pairs)))
    return contiguous(index.sizes, x.dtype)


def roll(x: Spec, /, shifts: Any, dims: Any) -> New:
    require(is_plainly_contiguous(x) and 1 not in x.layout.sizes[1:])
    require(0 < len(size_list(shifts)) == len(dimensions(dims, len(x.sizes))))
    return contiguous(x.sizes, x.dtype)


def index(x: Spec, indices: Sequence[Spec | None], /) -> New:
    given = {dim: each for dim, each in enumerate(indices) if each is not None}
    require(len(indices) <= len(x.sizes) and all(each.dtype is torch.int64 for each in given.values()))
    kept = [size for dim, size in enumerate(x.sizes) if dim not in given]
    before = dimensions_before_index(list(given))
    sizes = (*kept[:before], *broadcast([each.sizes for each in given.values()]), *kept[before:])
    layouts = [None if each is None else each.layout for each in indices]
    require(x.device.type == "cpu" or len(given) == 1)  # CUDA first packs indices whose strides differ
    return laid_out(sizes, indexed_layout(examples(sizes), x.layout, layouts), x.dtype)


def _reduced(x: Spec, dim: Any, keepdim: bool, dtype: torch.dtype) -> New:
    require(type(keepdim) is bool and dtype in DTYPES)
    every = range(len(x.sizes))
    gone = every if dim is None else dimensions(dim, len(every)) or every
    return contiguous([1 if each in gone else x.sizes[each] for each in every if keepdim or each not in gone], dtype)


def _accumulator(x: Spec, dtype: Any) -> torch.dtype:
    require(not x.requires_grad or dtype is None or dtype in FLOATS)
    return dtype or (x.dtype if x.dtype in FLOATS else torch.int64)


def sum_(x: Spec, /, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> New:
    return _reduced(x, dim, keepdim, _accumulator(x, dtype))


def mean(x: Spec, /, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> New:
    require((dtype or x.dtype) in FLOATS)
    return _reduced(x, dim, keepdim, dtype or x.dtype)


def cumsum(x: Spec, /, dim: int, *, dtype: Any = None) -> New:
    dimension(dim, len(x.sizes))
    require(_accumulator(x, dtype) in DTYPES - {torch.bool})
    return contiguous(x.sizes, _accumulator(x, dtype))


def assert_metadata(x: Spec, /, *, dtype: Any = None, device: Any = None, layout: Any = None) -> None:
    require(dtype in (None, x.dtype) and device in (None, x.device) and layout in (None, torch.strided))


def size(x: Spec, /, dim: int | None = None) -> Any:
    return x.meta.shape if dim is None else x.sizes[dimension(dim, len(x.sizes))]


def numel(x: Spec, /) -> Any:
    return math.prod(x.sizes)


def attribute(x: Spec, name: str, /) -> Any:
    return {"shape": x.meta.shape, "ndim": len(x.sizes), "dtype": x.dtype, "device": x.device}[name]
