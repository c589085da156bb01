"""Ordinary operators with an argument that the program computes: a size, or a number read from a tensor."""

from typing import Any

from fxgen.grow.builder import Builder
from fxgen.ops.indexing import slice_length
from fxgen.ops.pointwise import promoted
from fxgen.ops.spelling import argument, call, function, indexed, infix, like, method, rules, shape_arguments
from fxgen.ops.symbolic import count, number
from fxgen.program import dtypes as dt
from fxgen.program.expressions import DEVICE
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import is_static, product, with_dim


def _sized(names: str, **options: Any) -> Any:
    return rules(" ".join(f"{name}_by_size" for name in names.split()), "sized", weight=0.3, **options)


@_sized("slice")
def _slice(b: Builder, name: str) -> None:
    n, x = number(b), b.tensor(rank=(1, 5))
    dim, head = b.choose("dim", range(x.rank)), b.choose("head", [True, False])
    bound, value = (infix("neg", n), -n.expr) if b.choose("negated", [False, True]) else (argument(n), n.expr)
    length = slice_length(x.shape[dim], *((None, value) if head else (value, None)))
    code = indexed(x, slice(None, bound) if head else slice(bound, None), dim)
    b.emit(code, Type(with_dim(x.shape, dim, length), x.dtype), view_of=x)


@_sized("select narrow")
def _position(b: Builder, name: str) -> None:
    n, x = count(b), b.tensor(rank=(1, 5))
    dim = b.dim(x)
    b.require(x.shape[dim], 2)
    lengths = [1] * name.startswith("narrow")
    code = call(b, name.removesuffix("_by_size"), x, dim, infix("mod", n, 2), *lengths)
    b.emit(code, Type(with_dim(x.shape, dim, *lengths), x.dtype), view_of=x)


@_sized("view reshape")
def _view(b: Builder, name: str) -> None:
    n = count(b)
    x = b.tensor(where=lambda x: n.expr in x.shape and (x.contiguous or name.startswith("reshape")))
    others = with_dim(x.shape, x.shape.index(n.expr))
    rest = product(others)
    if not is_static(rest):
        b.require(n.expr, 1)
    code = method(name.removesuffix("_by_size"), x, n, rest if is_static(rest) else -1)
    b.emit(code, Type((n.expr, rest), x.dtype), view_of=x, contiguous=x.contiguous)


@_sized("expand repeat")
def _stacked(b: Builder, name: str) -> None:
    n, x = count(b), b.tensor(rank=(0, 3))
    kind = Type((n.expr, *x.shape), x.dtype)
    if name.startswith("expand"):
        b.emit(method("expand", x, n, *shape_arguments(x)), kind, view_of=x, writable=False)
    else:
        b.emit(method("repeat", x, n, *[1] * x.rank), kind, contiguous=True)


@_sized("pad")
def _pad(b: Builder, name: str) -> None:
    n, x = count(b), b.tensor(rank=(1, 4))
    b.nonempty(x)
    amounts = (n, 0) if b.choose("head", [False, True]) else (0, n)
    b.emit(function("F.pad", x, amounts), Type(with_dim(x.shape, -1, x.shape[-1] + n.expr), x.dtype))


@_sized("roll tril")
def _shifted(b: Builder, name: str) -> None:
    n, x = count(b), b.tensor(rank=(2, 4))
    b.nonempty(x)
    code = call(b, "roll", x, n, b.dim(x)) if name.startswith("roll") else call(b, "tril", x, n)
    b.emit(code, like(x), contiguous=False)


@_sized("clamp lt masked_fill")
def _as_value(b: Builder, name: str) -> None:
    n, x = count(b), b.tensor((*dt.WIDE, "int64", "int32"))
    if name.startswith("clamp"):
        b.emit(call(b, "clamp", x, min=None, max=n), like(x, promoted(x, n)))
    elif name.startswith("lt"):
        b.emit(infix("lt", x, n), like(x, "bool"))
    else:
        b.emit(call(b, "masked_fill", x, b.partner(x, dt.BOOL, grows=False), n), like(x))


@_sized("full")
def _full(b: Builder, name: str) -> None:
    n = count(b)
    if b.choose("as_value", [False, True]):
        b.emit(function("torch.full", (2,), n, device=DEVICE), Type((2,), "int64"))
    else:
        b.emit(function("torch.full", (2, n), 0.5, device=DEVICE), Type((2, n.expr), "float32"))


@_sized("new_zeros", effects=Effects(lender=0))
def _new_zeros(b: Builder, name: str) -> None:
    n, x = count(b), b.tensor()
    b.emit(method("new_zeros", x, (n, 2)), Type((n.expr, 2), x.dtype), contiguous=True)
