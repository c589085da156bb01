"""Constructors and random operators."""

from typing import Any

from fxgen.grow.builder import Builder, Misfit
from fxgen.ops.pointwise import scalar
from fxgen.ops.spelling import function, given, like, method, rules, shape_arguments, torch_constant
from fxgen.program import dtypes as dt
from fxgen.program.expressions import DEVICE, OMIT
from fxgen.program.records import Effects, Type
from fxgen.program.sizes import Shape, is_static

_RANDOM: dict[str, Any] = {"needs": ("randomness",), "effects": Effects(draws=True)}
_LIKE = Effects(lender=0)


def _dtype(b: Builder, among: tuple[str, ...], default: str) -> tuple[Any, str]:
    """A `dtype=` argument, often left out, and the dtype that results."""
    allowed = [dtype for dtype in among if dtype in b.settings.dtypes]
    dtype = b.choose("dtype", [OMIT] * len(allowed) * 2 * (default in among) + allowed)
    return torch_constant(dtype), given(dtype, default)


def _shape(b: Builder, least_rank: int = 0) -> tuple[list[Any], Shape]:
    """A shape that suits some value of the program, so that the result can meet it; and its spelling."""
    recent = [value.shape for value in b.pool[::-1] if not value.scalar]
    dynamic = any(not all(map(is_static, shape)) for shape in recent)
    if b.choose("from_operand", [False] + [True] * 2 * dynamic):
        x = b.tensor(
            rank=(1, 5), where=lambda x: not is_static(x.shape[-1]) or not (least_rank or is_static(x.shape[0]))
        )
        return shape_arguments(x), x.shape
    usual = [shape for shape in recent[:2] * 3 if all(map(is_static, shape))] + [(2,), (2, 3), (3, 3), ()]
    shape = b.choose("shape", [shape for shape in [(2,), *usual] if len(shape) >= least_rank], any_literal=True)
    if len(shape) < least_rank:  # a hint from another operator
        raise Misfit
    return list(shape), shape


@rules("rand randn", "random", **_RANDOM)
@rules("zeros ones", "constructor", "full", weight=1.5)
def _filled(b: Builder, name: str) -> None:
    code, shape = _shape(b)
    argument, dtype = _dtype(b, dt.FLOATS if name.startswith("rand") else dt.ALL, "float32")
    operation = function(f"torch.{name}", tuple(code), dtype=argument, device=DEVICE)
    b.emit(operation, Type(shape, dtype), contiguous=True)


@rules("full", "constructor", "scalar_tensor")
def _full(b: Builder, name: str) -> None:
    code, shape = _shape(b)
    value = b.choose("scalar", [1.0, 0.0, 2, 0, 1, 0.5, True, -1.0, *[1 + 2j] * ("complex64" in b.settings.dtypes)])
    argument, dtype = _dtype(
        b, dt.COMPLEX if type(value) is complex else dt.SIGNED, dt.result_type((type(value).__name__, None))
    )
    operation = function("torch.full", tuple(code), value, dtype=argument, device=DEVICE)
    b.emit(operation, Type(shape, dtype), contiguous=True)


@rules("rand_like randn_like", "random", weight=1.5, needs=("randomness",), effects=Effects(draws=True, lender=0))
@rules("zeros_like ones_like full_like", "constructor", "full_like", effects=_LIKE)
def _filled_like(b: Builder, name: str) -> None:
    among = dt.FLOATS if name.startswith("rand") else dt.ALL
    x = b.tensor(among)
    argument, dtype = _dtype(b, among, x.dtype)
    value = [scalar(b, dtype)] if name == "full_like" else []
    b.emit(function(f"torch.{name}", x, *value, dtype=argument), like(x, dtype))


@rules("new_zeros new_ones", "constructor", "full", weight=0.5, effects=_LIKE)
def _new_filled(b: Builder, name: str) -> None:
    x = b.tensor()
    b.emit(method(name, x, tuple(shape_arguments(x)[-1:])), Type(x.shape[-1:], x.dtype), contiguous=True)


@rules("arange", "constructor", "iota")
def _arange(b: Builder, name: str) -> None:
    code, shape = _shape(b, 1)
    argument, dtype = _dtype(b, (*dt.WIDE, "int64", "int32"), "int64")
    b.emit(function("torch.arange", code[-1], dtype=argument, device=DEVICE), Type(shape[-1:], dtype), contiguous=True)
    if dtype == "int64":
        b.note_indices(shape[-1], distinct=True)


@rules("eye linspace", "constructor", weight=0.4)
def _pattern(b: Builder, name: str) -> None:
    size = b.choose("size", [2, 3, 4])
    arguments, shape = ([size], (size, size)) if name == "eye" else ([-1, 1, size], (size,))
    b.emit(function(f"torch.{name}", *arguments, device=DEVICE), Type(shape, "float32"))


@rules("tensor", "constructor", "lift_fresh_copy")
def _literal(b: Builder, name: str) -> None:
    data = b.choose("data", [2.0, 1, 0.0, 1.0, [1.0, -2.0], [1, 2, 3], [0.5]])
    shape, element = ((len(data),), data[0]) if isinstance(data, list) else ((), data)
    b.emit(function("torch.tensor", data, device=DEVICE), Type(shape, dt.result_type((type(element).__name__, None))))


@rules("randint", "random", weight=0.6, **_RANDOM)
def _randint(b: Builder, name: str) -> None:
    code, shape = _shape(b)
    operation = function("torch.randint", 0, b.choose("high", [10, 2]), tuple(code), device=DEVICE)
    b.emit(operation, Type(shape, "int64"), contiguous=True)


@rules("randperm", "random", weight=0.4, **_RANDOM)
def _randperm(b: Builder, name: str) -> None:
    size = b.choose("size", [4, 3])
    b.emit(function("torch.randperm", size, device=DEVICE), Type((size,), "int64"))
    b.note_indices(size, distinct=True)


@rules("bernoulli", "random", weight=0.6, **_RANDOM)
def _bernoulli(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS)
    b.emit(function("torch.bernoulli", x, b.choose("p", [0.5, 0.25])), like(x))
