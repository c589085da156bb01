"""How eager kernels choose strides, worked out on plain integers so that no guard is added."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
import torch

# A data-dependent size has no example value. Any size above 1 gives the general case's layout.
_UNKNOWN_SIZE = sympy.Integer(64)
_CHANNELS_LAST = {4: (1, 3, 2, 0), 5: (1, 4, 3, 2, 0)}

Order = tuple[int, ...]  # dimensions, from the one that varies fastest in memory


def example_size(size: Any) -> int:
    if type(size) is int:
        return size
    node = size.node
    if node.hint is not None:
        return int(node.hint)
    return _general_case(node.expr, node.shape_env)


def _general_case(expr: Any, shape_env: Any) -> int:
    """Factor by factor, so that a stride stays the product of the sizes inside it."""
    if type(expr).__name__ == "Max" and 1 in expr.args:  # how torch writes a size in a stride
        expr = expr.func(*(each for each in expr.args if each != 1))
    if expr.is_Add:
        expr = sympy.factor_terms(expr)
    if expr.is_Mul:
        return math.prod(_general_case(factor, shape_env) for factor in expr.args)
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return _general_case(expr.base, shape_env) ** int(expr.exp)
    known, ranges = shape_env.backed_var_to_val, shape_env.var_to_range
    unknown = {s: min(_UNKNOWN_SIZE, ranges[s].upper) for s in expr.free_symbols if s not in known}
    try:
        value = int(expr.xreplace({s: unknown[s] if s in unknown else known[s] for s in expr.free_symbols}))
    except ZeroDivisionError:
        value = 0
    return max(value, 2) if unknown else value


class Layout(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        if tensor._has_symbolic_sizes_strides:
            return Layout(tuple(map(example_size, tensor.shape)), tuple(map(example_size, tensor.stride())))
        return Layout(tuple(tensor.shape), tensor.stride())

    @staticmethod
    def dense(sizes: tuple[int, ...], order: Order) -> "Layout":
        return Layout(sizes, dense_strides(sizes, order))

    def follows(self, order: Order | None) -> bool:
        """Whether the elements are packed in this order. Dimensions of size 1 don't count."""
        if order is None:
            return False
        expected = 1
        for dim in order:
            if self.sizes[dim] != 1 and self.strides[dim] != expected:
                return False
            expected *= self.sizes[dim]
        return True

    def is_contiguous(self) -> bool:
        return 0 in self.sizes or self.follows(row_major(len(self.sizes)))

    def is_channels_last(self) -> bool:
        return self.follows(channels_last(len(self.sizes)))

    def is_dense(self) -> bool:
        return self.is_contiguous() or self.follows(tuple(sorted(range(len(self.sizes)), key=self.strides.__getitem__)))

    def order(self) -> Order:
        """The dimensions by rising stride."""
        return tuple(sorted(row_major(len(self.sizes)), key=lambda dim: (self.strides[dim], self.sizes[dim] != 1)))

    def suggested_order(self) -> Order:
        """Channels-last if the strides rise in that order, gaps allowed; otherwise row-major."""
        order, plain = channels_last(len(self.sizes)), row_major(len(self.sizes))
        if order is None or 0 in self.sizes or self.strides[1] == 0:
            return plain
        floor = self.strides[1]
        for dim in order:
            # One element per sample fits both layouts, and eager then takes row-major.
            if self.strides[dim] < floor or (dim == 0 and floor == self.strides[1]):
                return plain
            floor = self.strides[dim] * self.sizes[dim]
        return order

    def resized(self, dim: int, size: int) -> "Layout":
        sizes = list(self.sizes)
        sizes[dim] = size
        return Layout(tuple(sizes), self.strides)

    def padded(self, before: int, after: int) -> "Layout":
        """The layout of a view with that many more dimensions of size 1. A view restrides all such dimensions."""
        sizes, strides = (1,) * before + self.sizes + (1,) * after, [0] * before + [*self.strides] + [0] * after
        span = self.strides[-1] if self.strides else 1
        for dim in row_major(len(sizes)):
            if sizes[dim] == 1:
                strides[dim] = span
            span = sizes[dim] * strides[dim]
        return Layout(sizes, tuple(strides))

    def copied(self) -> "Layout":
        """The layout of `clone()`."""
        return self if self.is_dense() else Layout.dense(self.sizes, sorted_order(self.sizes, [self]))


NUMBER = Layout((), ())  # a Python number that a kernel takes as one more operand


@functools.cache
def row_major(rank: int) -> Order:
    return tuple(range(rank - 1, -1, -1))


def channels_last(rank: int) -> Order | None:
    return _CHANNELS_LAST.get(rank)


def dense_strides(sizes: Sequence[Any], order: Order) -> tuple[Any, ...]:
    strides, step = [1] * len(sizes), 1
    for dim in order:
        strides[dim] = step
        step = step * (max(sizes[dim], 1) if type(sizes[dim]) is int else sizes[dim])
    return tuple(strides)


def sorted_order(sizes: tuple[int, ...], operands: Sequence[Layout]) -> Order:
    """The order in which eager walks `operands`: the first with an opinion on two dimensions decides between them."""
    columns = [_broadcast_strides(operand, sizes) for operand in operands]

    def compare(inner: int, outer: int) -> int:
        for strides in columns:
            if strides[inner] and strides[outer]:
                if strides[inner] != strides[outer]:
                    return int(math.copysign(1, strides[inner] - strides[outer]))
                if sizes[inner] > sizes[outer]:
                    return 1
        return 0

    # Undecided pairs make this no total order, so the result depends on it being an insertion sort.
    order = list(row_major(len(sizes)))
    for start in range(1, len(order)):
        moving = start
        for place in range(start - 1, -1, -1):
            verdict = compare(order[place], order[moving])
            if verdict < 0:
                break
            if verdict > 0:
                order[place], order[moving] = order[moving], order[place]
                moving = place
    return tuple(order)


def _broadcast_strides(operand: Layout, sizes: tuple[int, ...]) -> list[int]:
    missing = len(sizes) - len(operand.sizes)
    own = zip(operand.sizes, operand.strides, sizes[missing:])
    return [0] * missing + [stride if size == full else 0 for size, stride, full in own]


def elementwise_layout(sizes: tuple[int, ...], operands: Sequence[Layout]) -> Layout:
    if all(operand.sizes == sizes for operand in operands):
        if all(operand.is_contiguous() for operand in operands):
            return Layout.dense(sizes, row_major(len(sizes)))
        if len(sizes) == 4 and all(operand.is_channels_last() for operand in operands):
            return Layout.dense(sizes, _CHANNELS_LAST[4])
        if operands[0].is_dense() and all(operand.strides == operands[0].strides for operand in operands):
            return operands[0]
    return Layout.dense(sizes, sorted_order(sizes, operands))


def indexed_layout(sizes: tuple[int, ...], source: Layout, indices: Sequence[Layout | None]) -> Layout:
    """An elementwise walk over the indices and over the source, which has no say in the indexed dimensions."""
    indexed = [dim for dim, index in enumerate(indices) if index is not None]
    kept = [stride for dim, stride in enumerate(source.strides) if dim not in indexed]
    before = dimensions_before_index(indexed)
    after = len(kept) - before
    walked = Layout(sizes, (*kept[:before], *[0] * (len(sizes) - len(kept)), *kept[before:]))
    padded = [index.padded(len(sizes) - after - len(index.sizes), after) for index in indices if index is not None]
    return elementwise_layout(sizes, [walked, *padded, NUMBER])


def dimensions_before_index(indexed: Sequence[int]) -> int:
    """The new dimensions replace adjacent indexed ones, and otherwise go first."""
    return indexed[0] if indexed[-1] - indexed[0] + 1 == len(indexed) else 0


def symbolic_strides(sizes: Sequence[Any], layout: Layout) -> tuple[Any, ...]:
    """Strides over `sizes` that equal the dense `layout` at the example sizes."""
    if all(type(size) is int for size in sizes):
        return layout.strides
    return dense_strides(sizes, layout.order())
