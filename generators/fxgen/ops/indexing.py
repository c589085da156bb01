"""Slicing, gathering, scattering, padding and rearranging."""

from fxgen.grow.builder import Builder, Value
from fxgen.ops.pointwise import scalar
from fxgen.ops.spelling import call, function, indexed, like, rules
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT, Operation
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import Shape, Size, floor_div, is_static, larger, lowest, normal, smaller, with_dim

_SLICES = (
    (1, None, None), (None, None, None), (0, None, None), (None, 1, None), (None, 2, None), (0, 3, None), (0, 4, None),
    (1, 3, None), (None, -1, None), (1, -1, None), (-2, None, None), (None, None, 2), (1, None, 2),
)  # fmt: skip
_CLAMPING = (
    (None, 3, None), (None, 4, None), (None, 5, None), (3, None, None), (4, None, None), (-3, None, None),
    (-5, None, None), (None, -3, None), (1, 4, None), (2, -2, None), (-4, 3, None), (None, 5, 2), (3, None, 2),
)  # fmt: skip
_MOST_CLASSES = 8
_STARTS, _STOPS, _STEPS = (
    (None, 1, 0, 2, -1, -2, 1, -3, -100),
    (None, -1, None, 1, 2, 3, -2, 5, 100),
    (None, 2, None, 3),
)


def _place(size: Size, bound: Size) -> Size:
    """Where a slice's bound falls, once it has been counted from the end or clamped."""
    from_start, from_end = smaller(larger(bound, 0), size), larger(size + bound, 0)
    if lowest(bound, {}) >= 0:
        return from_start
    return from_end if lowest(-bound, {}) > 0 else normal(from_start + from_end * smaller(larger(-bound, 0), 1))


def slice_length(size: Size, start: Size, stop: Size, step: int | None = None) -> Size:
    """That of `x[start:stop:step]` at any size."""
    first, last = 0 if start is None else _place(size, start), size if stop is None else _place(size, stop)
    length = normal(last - first) if None in (start, stop) else larger(last - first, 0)
    return floor_div(length + step - 1, step) if step else length


def _least_size(start: int | None, stop: int | None, step: int | None) -> int:
    """At which neither bound is clamped."""
    return stop if stop and stop > 0 else abs(start or 0) - (stop or 0)


def slicing(b: Builder, x: Value, dim: int) -> tuple[tuple[int | None, ...], Size]:
    size = x.shape[dim]
    if is_static(size):
        if b.choose("usual", [True, False]):
            bounds = b.choose("bounds", [*_SLICES, (0, 100, None), (0, size, None)], any_literal=True)
        else:
            start, step = b.choose("start", _STARTS), b.choose("step", _STEPS)
            stops = [stop for stop in _STOPS if range(size)[start:stop]]
            bounds = start, b.choose("stop", [*stops * 3, *_STOPS]), step
        return bounds, len(range(size)[slice(*bounds)])
    if b.choose("clamps", [False, True]):
        bounds = b.choose("bounds", _CLAMPING)
        return bounds, slice_length(size, *bounds)
    start, stop, step = bounds = b.choose("bounds", [each for each in _SLICES if _least_size(*each) <= b.example(size)])
    b.require(size, _least_size(*bounds))
    first, last = (bound if bound >= 0 else size + bound for bound in (start or 0, stop or 0))
    return bounds, floor_div((last if stop else size) - first + (step or 1) - 1, step or 1)


def position(b: Builder, x: Value, dim: int, name: str = "index") -> int:
    size = b.example(x.shape[dim])
    index = b.choose(name, [index for index in (0, 1, -1, 2, -2) if -size <= index < size])
    b.require(x.shape[dim], index + 1 if index >= 0 else -index)
    return index


def subscript(b: Builder, x: Value, by_slice: bool) -> tuple[Operation, Shape]:
    """`x[...]` with one slice or one integer, and its shape."""
    dim = b.choose("dim", range(x.rank))
    if not by_slice:
        return indexed(x, position(b, x, dim), dim), with_dim(x.shape, dim)
    bounds, length = slicing(b, x, dim)
    return indexed(x, slice(*bounds), dim), with_dim(x.shape, dim, length)


@rules("slice", "slicing", "getitem", weight=4)
def _slice(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, (1, 5))
    code, shape = subscript(b, x, True)
    b.emit(code, Type(shape, x.dtype), view_of=x)


@rules("select", "slicing", "getitem", weight=2)
def _select(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, (1, 5))
    if b.choose("subscript", [True, False]):
        code, shape = subscript(b, x, False)
    else:
        code, shape = call(b, name, x, dim := b.dim(x), position(b, x, dim)), with_dim(x.shape, dim)
    b.emit(code, Type(shape, x.dtype), view_of=x)


@rules("narrow", "slicing", "slice")
def _narrow(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    dim, start, length = b.dim(x), b.choose("start", [0, 1, 0, 1, 2, -2]), b.choose("length", [1, 2])
    b.require(x.shape[dim], start + length if start >= 0 else -start)
    b.emit(call(b, name, x, dim, start, length), Type(with_dim(x.shape, dim, length), x.dtype), view_of=x)


def indices(b: Builder, x: Value, dim: int, shape: Shape) -> Value:
    """Indices that are valid along `dim` at every admitted size."""
    limit = x.shape[dim] if is_static(x.shape[dim]) else min(b.example(x.shape[dim]), 2)
    b.require(x.shape[dim], max(limit, 1))
    return b.special(shape, "int64", limit)


def index_vector(b: Builder, x: Value, dim: int, count: int, distinct: bool = False) -> Value:
    """Indices along `dim`: computed ones, however many, or else `count` of them."""
    computed = b.computed_indices(x.shape[dim], lambda index: index.rank == 1 and (index.distinct or not distinct))
    return computed or indices(b, x, dim, (count,))


def _index_grid(b: Builder, x: Value, dim: int, count: int, distinct: bool = False) -> Value:
    """Indices with the shape of `x`, except along `dim`."""

    def fits(index: Value) -> bool:
        aligned = index.rank == x.rank and with_dim(index.shape, dim) == with_dim(x.shape, dim)
        return aligned and (index.distinct or not distinct)

    return b.computed_indices(x.shape[dim], fits) or indices(b, x, dim, with_dim(x.shape, dim, count))


@rules("index_select index", "gathering", "getitem")
def _index_select(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    dim = b.dim(x)
    index = index_vector(b, x, dim, b.choose("count", [2, 1, 3, 4]))
    code = indexed(x, index, dim % x.rank) if name == "index" else call(b, name, x, dim, index)
    b.emit(code, Type(with_dim(x.shape, dim, *index.shape), x.dtype), contiguous=False if name == "index" else None)


@rules("gather", "gathering")
def _gather(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4))
    dim = b.dim(x)
    index = _index_grid(b, x, dim, b.choose("count", [2, 1, 3]))
    b.emit(call(b, name, x, dim, index), Type(index.shape, x.dtype))


@rules("embedding", "gathering")
def _embedding(b: Builder, name: str) -> None:
    table = b.tensor(dt.FLOATS, 2, static=[0])
    index = b.computed_indices(table.shape[0], lambda index: index.rank < 4)
    index = index or indices(b, table, 0, b.choose("shape", [(3,), (2, 2)]))
    b.emit(function("F.embedding", index, table), Type((*index.shape, table.shape[1]), table.dtype))


@rules("one_hot", "gathering", weight=0.3, effects=Effects(data_dependent=True))
def _one_hot(b: Builder, name: str) -> None:
    computed = b.computed_indices(_MOST_CLASSES, lambda index: not index.data_sized)
    index = computed or b.special((b.choose("count", [2, 3]),), "int64", 3)
    classes = max(computed.limit, 1) if computed else 3
    b.emit(function("F.one_hot", index, classes), Type((*index.shape, classes), "int64"))


@rules("scatter scatter_add", "scattering")
def _scatter(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS, (1, 4))
    dim = b.dim(x)
    # Which of two writes to one place wins is unspecified, so plain scatter gets one index a row.
    index = _index_grid(b, x, dim, 1 if name == "scatter" else 3, distinct=name == "scatter")
    filled = name == "scatter" and b.choose("with_value", [False, False, True])
    b.emit(call(b, name, x, dim, index, scalar(b, x.dtype) if filled else b.shaped(index.shape, x.dtype)), like(x))


@rules("index_add index_copy index_fill index_put", "scattering")
def _index_update(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS, (1, 4))
    dim = 0 if name == "index_put" else b.dim(x)
    accumulate = name == "index_add" or (name == "index_put" and b.choose("accumulate", [False, True]))
    index = index_vector(b, x, dim, 3 if accumulate else 1, distinct=not accumulate)
    source = scalar(b, x.dtype) if name == "index_fill" else b.shaped(with_dim(x.shape, dim, *index.shape), x.dtype)
    args = ((index,), source, accumulate) if name == "index_put" else (dim, index, source)
    b.emit(call(b, name, x, *args), like(x))


@rules("select_scatter", "scattering")
def _select_scatter(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4))
    index = position(b, x, dim := b.dim(x))
    b.emit(call(b, name, x, b.shaped(with_dim(x.shape, dim), x.dtype, reuse=0.8), dim, index), like(x))


@rules("slice_scatter", "scattering")
def _slice_scatter(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4))
    (start, stop, step), length = slicing(b, x, dim := b.dim(x))
    source = b.shaped(with_dim(x.shape, dim, length), x.dtype, reuse=0.8)
    b.emit(call(b, name, x, source, dim, start, stop, step or 1), like(x))


@rules("flip", "rearranging")
def _flip(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    dims = [b.dim(x)]
    if x.rank > 1 and b.choose("pair", [False, True]):
        dims.append(b.dim(x, "dim2", lambda dim: dim != dims[0] % x.rank))
    b.emit(call(b, name, x, dims), like(x))


@rules("roll", "rearranging")
def _roll(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    b.nonempty(x)
    dims = b.choose("dim", [*range(-x.rank, x.rank), OMIT])
    b.emit(call(b, name, x, b.choose("shift", [1, -1, 0, 2]), dims=dims), like(x))


@rules("tril triu", "rearranging")
def _triangle(b: Builder, name: str) -> None:
    x = b.tensor(rank=(2, 4))
    b.emit(call(b, name, x, diagonal=b.choose("diagonal", [OMIT, 1, -1])), like(x), contiguous=True)


@rules("pad", "rearranging", "constant_pad_nd", weight=2)
def _pad(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 5))
    amounts = b.choose("amounts", [(1, 1), (0, 0), (0, 1), (2, 0), (-1, 0), (1, -1), (1, 1), (2, 2)])
    if x.rank > 1:
        amounts += b.choose("more", [(), amounts, (1, 0), amounts, (0, 0), (1, 1)])  # type: ignore[assignment]
    if x.rank > 2 and len(amounts) == 4:
        amounts += b.choose("third", [(), (), (), (0, 0), (1, 1)])  # type: ignore[assignment]
    edges = x.dtype in dt.WIDE and x.rank - len(amounts) // 2 in (1, 2) and min(amounts) >= 0
    mode = b.choose("mode", [OMIT] * 4 + ["reflect", "replicate"] * edges)
    value = scalar(b, x.dtype) if mode is OMIT and b.choose("valued", [False, True]) else OMIT
    if mode is not OMIT:
        b.nonempty(x)
    shape = list(x.shape)
    for dim, (before, after) in enumerate(zip(amounts[::2], amounts[1::2]), 1):
        b.require(shape[-dim], max(before, after) + 1 if mode == "reflect" else 2 * (min(before, after) < 0))
        shape[-dim] += before + after
    b.emit(function("F.pad", x, amounts, mode=mode, value=value), Type(tuple(shape), x.dtype))
