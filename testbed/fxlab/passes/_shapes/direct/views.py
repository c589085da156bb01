"""Direct rules for the operators that return views, or the tensor itself."""

import itertools
import math
import operator
import sys
from typing import Any

from fxlab.passes._shapes.direct.results import (
    Itself,
    New,
    Sizes,
    View,
    agreed,
    contiguous,
    dimension,
    dimensions,
    examples,
    is_size,
    replaced,
    require,
    size_list,
)
from fxlab.passes._shapes.sizes import example_of
from fxlab.passes._shapes.specs import Spec

Viewed = Spec | View


def alias(x: Viewed, /) -> View:
    return View(x.sizes, x.strides, x.offset)


def detach(x: Spec, /) -> View:
    return View(x.sizes, x.strides, x.offset, is_differentiable=False)


def _inferred(sizes: Sizes, old: Sizes) -> Sizes:
    """`sizes`, with any -1 worked out so that they hold as many elements as `old`."""
    unknown = [dim for dim, size in enumerate(sizes) if type(size) is int and size == -1]
    known = [size for dim, size in enumerate(sizes) if dim not in unknown]
    require(len(unknown) < 2 and all(size > 0 for size in examples(known)))
    # What both sides have is left out, since the ShapeEnv is slow to cancel it.
    rest, unmatched = list(old), []
    for size in known:
        match = next((index for index, other in enumerate(rest) if other is size), None)
        if match is None:
            unmatched.append(size)
        else:
            del rest[match]
    total, part = math.prod(rest), math.prod(unmatched)
    if not unknown:
        agreed(total, part)
        return sizes
    require(example_of(total) % example_of(part) == 0)
    quotient = total // part
    require(quotient * part is total or total % part == 0)
    return replaced(sizes, unknown[0], quotient)


def _runs(x: Spec) -> list[tuple[Any, Any]]:
    """The length and innermost stride of each group of dimensions that is evenly spaced in memory, innermost first."""
    runs = [(1, x.strides[-1] if x.strides else 1)]
    for dim in reversed(range(len(x.sizes))):
        size, stride = x.sizes[dim], x.strides[dim]
        length, step = runs[-1]
        is_adjacent = example_of(stride) == example_of(length) * example_of(step) and stride == length * step
        if size == 1 or is_adjacent:
            runs[-1] = length * size, step
        else:
            runs.append((size, stride))
    return runs


def _view_strides(runs: list[tuple[Any, Any]], sizes: Sizes) -> Sizes | None:
    """None unless each run is made of whole dimensions of the new shape."""
    strides: list[Any] = []
    remaining = list(sizes)
    for index, (length, step) in enumerate(runs, start=1):
        covered, candidates = 1, remaining[::-1]
        while remaining and (example_of(covered) < example_of(length) or remaining[-1] == 1):
            strides.append(covered * step)
            covered = covered * remaining.pop()
        # Since the totals agree, the last run does if the others do.
        if index < len(runs) and covered != length:
            # At other sizes, more or fewer dimensions might fill the run. Comparing them guards against those.
            require(all(part != length for part in itertools.accumulate(candidates, operator.mul)))
            return None
    return tuple(reversed(strides))


def view(x: Spec, /, *shape: Any) -> View:
    result = reshape(x, *shape)
    require(isinstance(result, View))
    return result  # type: ignore[return-value]


def reshape(x: Spec, /, *shape: Any) -> View | New:
    sizes, runs = _inferred(size_list(*shape), x.sizes), _runs(x)
    if (strides := _view_strides(runs, sizes)) is not None:
        return View(sizes, strides, x.offset)
    # At sizes where two runs meet, this might be a view after all. Comparing them guards against those.
    require(all(length * step != stride for (length, step), (_, stride) in itertools.pairwise(runs)))
    return contiguous(sizes, x.dtype)


def flatten(x: Spec, /, start_dim: int = 0, end_dim: int = -1) -> View | New | Itself:
    start, end = dimension(start_dim, len(x.sizes)), dimension(end_dim, len(x.sizes))
    require(start <= end)
    if start == end:
        return Itself()
    return reshape(x, (*x.sizes[:start], math.prod(x.sizes[start : end + 1]), *x.sizes[end + 1 :]))


def unflatten(x: Spec, /, dim: int, sizes: Any) -> View:
    dim = dimension(dim, len(x.sizes))
    require(sizes)
    return view(x, replaced(x.sizes, dim, *_inferred(size_list(sizes), x.sizes[dim : dim + 1])))


def _picked(x: Viewed, dims: list[int]) -> View:
    return View(tuple([x.sizes[dim] for dim in dims]), tuple([x.strides[dim] for dim in dims]), x.offset)


def permute(x: Spec, /, *dims: Any) -> View:
    order = dimensions(size_list(*dims), len(x.sizes))
    require(len(order) == len(x.sizes))
    return _picked(x, order)


def transpose(x: Spec, /, dim0: int, dim1: int) -> View:
    order = list(range(len(x.sizes)))
    first, second = dimension(dim0, len(order)), dimension(dim1, len(order))
    order[first], order[second] = second, first
    return _picked(x, order)


def t(x: Spec, /) -> View:
    require(len(x.sizes) <= 2)
    return transpose(x, 0, -1)


def last_two_swapped(x: Spec, /) -> View:
    require(len(x.sizes) > 1)
    return transpose(x, -2, -1)


def unsqueeze(x: Viewed, /, dim: int) -> View:
    dim = dimension(dim, len(x.sizes) + 1)
    stride = x.sizes[dim] * x.strides[dim] if dim < len(x.sizes) else 1
    return View((*x.sizes[:dim], 1, *x.sizes[dim:]), (*x.strides[:dim], stride, *x.strides[dim:]), x.offset)


def squeeze(x: Spec, /, dim: Any = ...) -> View:
    every = range(len(x.sizes))
    chosen = every if dim is ... else dimensions(dim, len(every))
    return _picked(x, [each for each in every if each not in chosen or x.sizes[each] != 1])


def expand(x: Spec, /, *shape: Any) -> View:
    sizes = list(size_list(*shape))
    added = len(sizes) - len(x.sizes)
    require(added >= 0)
    strides = [0] * added + list(x.strides)
    for dim in reversed(range(len(sizes))):
        size = x.sizes[dim - added] if dim >= added else 1
        if dim >= added and type(sizes[dim]) is int and sizes[dim] == -1:
            sizes[dim] = size
        elif size != 1:
            sizes[dim] = agreed(size, sizes[dim])
        elif sizes[dim] != 1:
            strides[dim] = 0
        elif dim < added and x.sizes:
            strides[dim] = sizes[dim + 1] * strides[dim + 1]
    return View(tuple(sizes), tuple(strides), x.offset)


def select(x: Viewed, /, dim: int, index: Any) -> View:
    dim = dimension(dim, len(x.sizes))
    require(is_size(index))
    position = index + x.sizes[dim] if index < 0 else index
    require(0 <= position < x.sizes[dim])
    return View(replaced(x.sizes, dim), replaced(x.strides, dim), x.offset + position * x.strides[dim])


def _part(x: Viewed, dim: int, start: Any, length: Any, step: Any = 1) -> View:
    stride = x.strides[dim]
    return View(replaced(x.sizes, dim, length), replaced(x.strides, dim, stride * step), x.offset + start * stride)


def _clamped(bound: Any, size: Any) -> Any:
    require(is_size(bound))
    if type(bound) is int and bound >= sys.maxsize:
        return size
    if bound < 0:
        return bound + size if bound + size >= 0 else 0
    return bound if bound <= size else size


def slice_(x: Viewed, /, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> View:
    dim = dimension(dim, len(x.sizes))
    require(type(step) is int and step > 0)
    first = 0 if start is None else _clamped(start, x.sizes[dim])
    last = x.sizes[dim] if end is None else _clamped(end, x.sizes[dim])
    return _part(x, dim, first, (last - first + (step - 1)) // step, step)


def narrow(x: Spec, /, dim: int, start: Any, length: Any) -> View:
    dim = dimension(dim, len(x.sizes))
    require(is_size(start) and is_size(length) and start >= 0 and start + length <= x.sizes[dim])
    return _part(x, dim, start, length)


def split(x: Spec, /, lengths: Any, dim: int = 0) -> list[View]:
    dim = dimension(dim, len(x.sizes))
    size = x.sizes[dim]
    if type(lengths) is int:
        require(type(size) is int and lengths > 0)  # the number of parts would depend on a symbol
        lengths = [min(lengths, size - start) for start in range(0, size, lengths)]
    require(isinstance(lengths, (list, tuple)))
    agreed(size, sum(size_list(lengths)))
    return [_part(x, dim, *each) for each in zip(itertools.accumulate(lengths, initial=0), lengths)]


def chunk(x: Spec, /, chunks: int, dim: int = 0) -> list[View]:
    require(type(chunks) is int and chunks > 0)
    return split(x, (x.sizes[dimension(dim, len(x.sizes))] + chunks - 1) // chunks, dim)


def tensor_split(x: Spec, /, indices: Any, dim: int = 0) -> list[View]:
    require(isinstance(indices, (list, tuple)))
    return [slice_(x, dim, *bounds) for bounds in itertools.pairwise([None, *indices, None])]


def unbind(x: Spec, /, dim: int = 0) -> list[View]:
    return [select(x, dim, index) for index in range(x.sizes[dimension(dim, len(x.sizes))])]


def unfold(x: Spec, /, dim: int, size: int, step: int) -> View:
    dim = dimension(dim, len(x.sizes))
    require(type(size) is type(step) is int and step > 0 and size <= x.sizes[dim])
    windows = _part(x, dim, 0, (x.sizes[dim] - size) // step + 1, step)
    return View((*windows.sizes, size), (*windows.strides, x.strides[dim]), x.offset)


def shaped_as(rule: Any, x: Spec, other: Spec, /) -> Any:
    require(x.requires_grad or not other.requires_grad)  # no gradient reaches `other`
    return rule(x, other.sizes)


def subscript(x: Spec, index: Any, /) -> View:
    """`x[index]`, for an index made of integers, slices, `None` and `...`."""
    parts = index if type(index) is tuple else (index,)
    consumed = sum(part is not None and part is not ... for part in parts)
    require(consumed <= len(x.sizes) and sum(part is ... for part in parts) < 2)
    result, dim = alias(x), 0
    for part in parts:
        if part is ...:
            dim += len(x.sizes) - consumed
        elif part is None:
            result, dim = unsqueeze(result, dim), dim + 1
        elif type(part) is slice:
            result, dim = slice_(result, dim, part.start, part.stop, 1 if part.step is None else part.step), dim + 1
        else:
            result = select(result, dim, part)
    return result
