"""Views and reshapes, joining and splitting."""

from functools import partial, reduce
from itertools import permutations
from typing import Any

import torch

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.pointwise import promoted
from fxgen.ops.spelling import call, formula, given, infix, like, method, rules, shape_arguments, size_argument
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT, Operation
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import Shape, floor_div, is_static, product, with_dim


def _view(
    b: Builder, code: Operation, x: Value, shape: Shape, keeps_order: bool = False, writable: bool = True
) -> None:
    b.emit(code, Type(shape, x.dtype), view_of=x, contiguous=keeps_order and x.contiguous, writable=writable)


def _times(x: Value, dims: range) -> Any:
    size = product(x.shape[dim] for dim in dims)
    return size if is_static(size) else reduce(partial(infix, "mul"), [size_argument(x, dim) for dim in dims])


def _regrouped(b: Builder, x: Value) -> tuple[Shape, list[Any]]:
    """Another shape with as many elements, and its spelling."""
    shape, code = x.shape, shape_arguments(x)
    if head := b.hinted("head", lambda size: shape and is_static(shape[-1]) and shape[-1] % size == 0):
        return (*shape[:-1], shape[-1] // head, head), [*code[:-1], shape[-1] // head, head]
    ways = ["flat", "same", "unit"] + ["merge", "merge", "swap"] * (x.rank > 1)
    even = [dim for dim, size in enumerate(shape) if floor_div(size, 2) * 2 == size]
    way = b.choose("way", ways + ["halve"] * 2 * bool(even))
    if way == "flat":
        return (product(shape),), [_times(x, range(x.rank))]
    if way == "swap":
        return shape[::-1], code[::-1]
    if way == "unit":
        at = b.choose("at", range(x.rank + 1))
        return (*shape[:at], 1, *shape[at:]), [*code[:at], 1, *code[at:]]
    if way == "merge":
        at = b.choose("at", range(x.rank - 1))
        merged = _times(x, range(at, at + 2))
        return (*shape[:at], product(shape[at : at + 2]), *shape[at + 2 :]), [*code[:at], merged, *code[at + 2 :]]
    if way == "halve":
        at = b.choose("at", even)
        half = floor_div(shape[at], 2)
        spelled = half if is_static(half) else infix("floordiv", code[at], 2)
        return with_dim(shape, at, 2, half), [*code[:at], 2, spelled, *code[at + 1 :]]
    return shape, code


@rules("view reshape", "reshape", "view _unsafe_view", weight=4)
def _reshape(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, where=lambda x: x.contiguous or name == "reshape")
    shape, code = _regrouped(b, x)
    inferred = b.choose("inferred", [None, *range(len(shape)), None])
    if inferred is not None:
        b.require(product(with_dim(shape, inferred)), 1)
        code[inferred] = -1
    spread = bool(code) and b.choose("spread", [True, False])
    _view(b, method(name, x, *code) if spread else method(name, x, tuple(code)), x, shape, True)


@rules("view_as reshape_as", "reshape", "view reshape", effects=Effects(lender=1))
def _reshape_as(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, where=lambda x: x.contiguous or name == "reshape_as")
    count = product(x.shape)
    y = b.pick(lambda y: not y.scalar and product(y.shape) == count, lambda: b.fresh(x.shape[::-1], x.dtype, 0.3), 0.9)
    _view(b, method(name, x, y), x, y.shape, True)


@rules("flatten", "reshape", "view", weight=2)
def _flatten(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(1, 5))
    start = b.choose("start_dim", [OMIT, *range(x.rank), *range(-x.rank, 0)])
    first = given(start, 0) % x.rank
    end = b.choose("end_dim", [OMIT, OMIT, *range(first, x.rank), *range(first - x.rank, 0)])
    last = given(end, -1) % x.rank + 1
    shape = (*x.shape[:first], product(x.shape[first:last]), *x.shape[last:])
    _view(b, call(b, name, x, start_dim=start, end_dim=end), x, shape, True)


@rules("unflatten", "reshape", "view", weight=0.5)
def _unflatten(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(1, 4))
    dim = b.dim(x, where=lambda dim: is_static(x.shape[dim]) and x.shape[dim])
    first = b.choose("first", [n for n in range(1, x.shape[dim] + 1) if x.shape[dim] % n == 0])
    _view(b, call(b, name, x, dim, (first, -1)), x, with_dim(x.shape, dim, first, x.shape[dim] // first), True)


@rules("unsqueeze", "reshape", weight=2)
def _unsqueeze(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(0, 4))
    dim = b.choose("dim", [*range(x.rank + 1), *range(-x.rank - 1, 0)])
    at = dim % (x.rank + 1)
    _view(b, call(b, name, x, dim=dim), x, (*x.shape[:at], 1, *x.shape[at:]), True)


@rules("squeeze", "reshape", weight=2)
def _squeeze(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(1, 5))
    units = [dim for dim, size in enumerate(x.shape) if size == 1]
    dim = b.choose("dim", [*units * 3, OMIT, *range(-x.rank, x.rank), *[(0, -1)] * (x.rank > 1)])
    dims = range(x.rank) if dim is OMIT else [d % x.rank for d in (dim if isinstance(dim, tuple) else [dim])]
    for d in dims:
        if not is_static(x.shape[d]):
            b.require(x.shape[d], 2)
    shape = tuple(size for d, size in enumerate(x.shape) if d not in dims or size != 1)
    _view(b, call(b, name, x, dim=dim), x, shape, True)


@rules("transpose", "permutation", "permute swapaxes", weight=4)
def _transpose(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(2, 5))
    first, may_repeat = b.dim(x, "dim0"), b.choose("may_repeat", [False] * 7 + [True])
    second = b.dim(x, "dim1", lambda dim: may_repeat or dim != first % x.rank)
    shape = list(x.shape)
    shape[first], shape[second] = shape[second], shape[first]
    _view(b, call(b, name, x, first, second), x, tuple(shape))


@rules("t", "permutation", "permute transpose numpy_T", weight=2)
def _t(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(1, 2))
    spelling = b.choose("spelling", ["{}.t()", "torch.t({})", "{}.t()"] + ["{}.T", "{}.mT"] * (x.rank == 2))
    _view(b, formula(spelling, x), x, x.shape[::-1])


@rules("permute", "permutation", weight=3)
def _permute(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(2, 4))
    order = b.choose("order", list(permutations(range(x.rank))))
    negative = b.choose("negative", [False, False, False, True])
    spelled = tuple(dim - x.rank if negative and dim else dim for dim in order)
    spelling = b.choose("spelling", ["{}.permute{}", "torch.permute({}, {})", "{}.permute({})"])
    code = method(name, x, *spelled) if spelling == "{}.permute{}" else formula(spelling, x, spelled)
    _view(b, code, x, tuple(x.shape[dim] for dim in order))


@rules("movedim", "permutation", "permute", weight=0.5)
def _movedim(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(2, 5))
    source, destination, shape = b.dim(x, "dim0"), b.dim(x, "dim1"), list(x.shape)
    shape.insert(destination % x.rank, shape.pop(source))
    _view(b, call(b, name, x, source, destination), x, tuple(shape))


@rules("expand", "expansion", "broadcast_to", weight=2)
def _expand(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(0, 4))
    grown, infer = b.choose("grown", [2, 3, 1]), b.choose("infer", [False, True])
    lead = b.choose("lead", [(), (2,), (), (1,)] if x.rank else [(2,), (1,)])
    shape = (*lead, *(grown if size == 1 else size for size in x.shape))
    code = [*lead, *(grown if size == 1 else -1 if infer else size_argument(x, d) for d, size in enumerate(x.shape))]
    _view(b, method(name, x, *code), x, shape, shape == x.shape, writable=shape == x.shape)


@rules("expand_as", "expansion", "expand", weight=0.5, effects=Effects(lender=1))
def _expand_as(b: Builder, name: str) -> None:
    x = b.partner(y := b.tensor(), grows=False)
    _view(b, method(name, x, y), x, y.shape, writable=False)


@rules("repeat tile", "expansion", "repeat")
def _repeat(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4))
    counts = [b.choose(f"count{dim}", [1, 2, 1]) for dim in range(x.rank + b.choose("extra", [0, 0, 1]))]
    shape = tuple(count * size for count, size in zip(counts, (1,) * (len(counts) - x.rank) + x.shape))
    b.emit(method(name, x, tuple(counts)), Type(shape, x.dtype), contiguous=True)


@rules("repeat_interleave", "expansion", weight=0.5)
def _repeat_interleave(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 4))
    dim, count = b.dim(x), b.choose("count", [2, 1])
    b.emit(call(b, name, x, count, dim=dim), Type(with_dim(x.shape, dim, x.shape[dim] * count), x.dtype))


@rules("contiguous", "copy", "clone", weight=3)
def _contiguous(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY)
    last = x.rank == 4 and b.choose("channels_last", [False, True])
    code = method(name, x, memory_format=torch.channels_last if last else OMIT)
    b.emit(code, like(x), view_of=x, contiguous=not last)


@rules("detach", "copy", "alias")
def _detach(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY)
    _view(b, method(name, x), x, x.shape, True)


@rules("diagonal", "slicing", weight=0.5)
def _diagonal(b: Builder, name: str) -> None:
    x, offset = b.tensor(rank=(2, 4), static=[0, 1]), b.choose("offset", [OMIT, 1, -1])
    shift = given(offset, 0)
    length = max(min(x.shape[0] + min(shift, 0), x.shape[1] - max(shift, 0)), 0)
    _view(b, call(b, name, x, offset=offset), x, (*x.shape[2:], length))


@rules("unfold", "slicing", weight=0.5)
def _unfold(b: Builder, name: str) -> None:
    x = b.tensor(rank=(1, 3))
    dim, step = b.dim(x), b.choose("step", [1, 2])
    b.require(x.shape[dim], 2)
    shape = (*with_dim(x.shape, dim, floor_div(x.shape[dim] - 2, step) + 1), 2)
    _view(b, method(name, x, dim, 2, step), x, shape, writable=False)


def _joinable(b: Builder, x: Value, dim: int | None) -> Value:
    """An operand with the shape of `x`, except along `dim`."""

    def rest(y: Value) -> Shape:
        return y.shape if dim is None else with_dim(y.shape, dim)

    def make() -> Value:
        shape = (
            x.shape
            if dim is None
            else with_dim(x.shape, dim, b.rng.choice([x.shape[dim], b.size(), b.size()] * 3 + [0, 1]))
        )
        return b.fresh(shape, x.dtype if b.rng.random() < 0.85 else b.dtype(dt.alike(x.dtype, dt.ALL)), 0.3)

    dtypes = dt.alike(x.dtype, dt.ALL)
    return b.pick(lambda y: not y.scalar and y.dtype in dtypes and y.rank == x.rank and rest(y) == rest(x), make, 0.6)


@rules("cat", "joining", "concat concatenate", weight=4)
def _cat(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY, rank=(1, 5))
    dim = b.choose("dim", [OMIT, *range(x.rank), *range(-x.rank, 0)])
    along = given(dim, 0)
    parts = [x] + [_joinable(b, x, along) for _ in range(b.choose("others", [1, 1, 1, 2, 0]))]
    if b.choose("reflected", [False, False, True]):
        parts.reverse()
    shape = with_dim(x.shape, along, sum(part.shape[along] for part in parts))
    b.emit(call(b, name, parts, forms="torch", dim=dim), Type(shape, promoted(*parts)))


@rules("stack", "joining", "cat", weight=1.5)
def _stack(b: Builder, name: str) -> None:
    x = b.tensor(rank=(0, 4))
    dim = b.choose("dim", [OMIT, *range(-x.rank - 1, x.rank + 1)])
    parts = [x] + [_joinable(b, x, None) for _ in range(b.choose("others", [1, 1, 2, 0]))]
    at = given(dim, 0) % (x.rank + 1)
    shape = (*x.shape[:at], len(parts), *x.shape[at:])
    b.emit(call(b, name, parts, forms="torch", dim=dim), Type(shape, promoted(*parts)))


@rules("split chunk unbind", "joining", "split_with_sizes getitem", weight=1.5)
def _split(b: Builder, name: str) -> None:
    if name == "split" and (sections := b.hinted("sections")):
        x = b.tensor(rank=(1, 5), where=lambda x: x.shape[-1] == sum(sections))
        _emit_parts(b, call(b, name, x, sections, dim=-1), x, [with_dim(x.shape, -1, size) for size in sections])
        return
    x = b.tensor(rank=(1, 5), where=lambda x: any(is_static(size) and 1 < size <= 8 for size in x.shape))
    dim = b.dim(x, where=lambda dim: is_static(x.shape[dim]) and 1 < x.shape[dim] <= 8)
    total = x.shape[dim]
    argument: Any = b.choose("pieces", [2, 3]) if name == "chunk" else b.choose("length", range(1, total))
    length = 1 if name == "unbind" else -(-total // argument) if name == "chunk" else argument
    lengths = [min(length, total - start) for start in range(0, total, length)]
    if name == "split" and b.choose("listed", [False, True]):
        argument = lengths = [length, total - length]
    if len(lengths) > 4:
        raise Misfit
    shapes = [with_dim(x.shape, dim, *[length] * (name != "unbind")) for length in lengths]
    _emit_parts(b, call(b, name, x, *[argument] * (name != "unbind"), dim=dim), x, shapes)


def _emit_parts(b: Builder, code: Operation, x: Value, shapes: list[Shape]) -> None:
    b.split.add(x.base)
    # Autograd forbids writing to one of several views that a single call made.
    b.emit(code, *(Type(shape, x.dtype) for shape in shapes), view_of=x, writable=not x.grad)
