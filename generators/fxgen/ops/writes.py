"""In-place operators."""

from typing import Any

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.indexing import index_vector, position, subscript
from fxgen.ops.pointwise import scalar
from fxgen.ops.spelling import assignment, function, indexed, like, method, rules
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT, Operation
from fxgen.program.records import Effects
from fxgen.program.sizes import with_dim

_WRITES: dict[str, Any] = {"needs": ("mutation",)}
_AUGMENTED = {"add_": "add", "sub_": "sub", "mul_": "mul", "div_": "truediv"}


def _target(b: Builder, dtypes: tuple[str, ...], least_rank: int = 0) -> Value:
    return b.tensor(dtypes, (least_rank, 5), lambda x: x.writable)


def _detached(b: Builder, x: Value, source: Value) -> Any:
    """State that took on autograd history could be neither copied nor captured."""
    return method("detach", source) if source.grad and x.base in b.leaves else source


def _source(b: Builder, x: Value, dtypes: tuple[str, ...] | None = None) -> Any:
    # Torch rejects a source that overlaps the target.
    return _detached(b, x, b.partner(x, dtypes, grows=False, where=lambda y: y.base != x.base))


def _write(b: Builder, code: Operation, x: Value) -> None:
    """A call that returns its target: sometimes the result is named, sometimes the old name is read again."""
    results = [like(x)] * b.choose("named", [False, True])
    b.emit(code, *results, view_of=x, writes=x, contiguous=x.contiguous)


@rules("add_ sub_ mul_ div_", "write", weight=2, **_WRITES)
def _arithmetic(b: Builder, name: str) -> None:
    x = _target(b, dt.FLOATS if name == "div_" else dt.NUMBERS)
    with_scalar = b.choose("with_scalar", [True, False])
    y = scalar(b, x.dtype) if with_scalar else _source(b, x, dt.FLOATS if x.dtype in dt.FLOATS else None)
    if x.id not in b.leaves and b.choose("augmented", [False, False, True]):
        b.emit(assignment(_AUGMENTED[name], x, y), writes=x)
        return
    alpha = b.choose("alpha", [OMIT] * 5 + [2]) if name in ("add_", "sub_") else OMIT
    _write(b, method(name, x, y, alpha=alpha), x)


@rules("relu_ neg_ abs_ zero_ sigmoid_ tanh_ exp_", "write", weight=0.7, **_WRITES)
def _unary(b: Builder, name: str) -> None:
    x = _target(b, dt.FLOATS if name in ("sigmoid_", "tanh_", "exp_") else dt.NUMBERS)
    flagged = name == "relu_" and b.choose("flagged", [False, True])
    _write(b, function("F.relu", x, inplace=True) if flagged else method(name, x), x)


@rules("clamp_ fill_", "write", **_WRITES)
def _with_scalar(b: Builder, name: str) -> None:
    x = _target(b, dt.NUMBERS)
    if b.choose("with_scalar", [True, True, False]):
        value = scalar(b, x.dtype)
    else:
        value = _source(b, Value(x.id, (), x.dtype, x.base))
    _write(b, method(name, x, min=value) if name == "clamp_" else method(name, x, value), x)


@rules("copy_", "write", weight=1.5, **_WRITES)
def _copy(b: Builder, name: str) -> None:
    x = _target(b, dt.ALL)
    _write(b, method(name, x, _source(b, x, dt.ALL)), x)


@rules("masked_fill_", "write", weight=0.6, **_WRITES)
def _masked_fill(b: Builder, name: str) -> None:
    x = _target(b, dt.NUMBERS)
    _write(b, method(name, x, _source(b, x, dt.BOOL), scalar(b, x.dtype)), x)


@rules("setitem", "write", "copy_ fill_ select_scatter slice_scatter", weight=2, **_WRITES)
def _setitem(b: Builder, name: str) -> None:
    x = _target(b, dt.ALL, 1)
    way = b.choose("way", ["="] * 4 + ["+="] * (x.dtype != "bool") + ["own"])
    if way == "own":
        # Two rows are the same or disjoint. Torch rejects a partial overlap.
        dim = b.choose("dim", range(x.rank))
        first, second = (indexed(x, position(b, x, dim, name), dim) for name in ("index", "source"))
        b.emit(assignment("setitem", first, second), writes=x)
        return
    place, shape = subscript(b, x, b.choose("by_slice", [False, True]))
    part = Value(x.id, shape, x.dtype, x.base)
    value = scalar(b, x.dtype) if b.choose("with_scalar", [True, False]) else _source(b, part)
    b.emit(assignment("setitem" if way == "=" else "add", place, value), writes=x)


@rules("index_copy_ index_put_", "write", "index_put", weight=0.5, **_WRITES)
def _index_write(b: Builder, name: str) -> None:
    x = _target(b, dt.NUMBERS, 1)
    dim = b.choose("dim", range(x.rank))
    index = index_vector(b, x, dim, 1, distinct=True)
    shape = with_dim(x.shape, dim, *index.shape)
    if index.base == x.base:
        raise Misfit
    source = b.shaped(shape, x.dtype, 0.2, 0.6, lambda y: y.base != x.base)
    if name == "index_put_":
        b.emit(assignment("setitem", indexed(x, index, dim), _detached(b, x, source)), writes=x)
    else:
        _write(b, method(name, x, dim, index, _detached(b, x, source)), x)


@rules("add_out", "write", "add out", weight=0.4, **_WRITES)
def _out(b: Builder, name: str) -> None:
    out = b.tensor(dt.NUMBERS, where=lambda x: x.writable and not x.grad)
    x = b.shaped(out.shape, out.dtype, 0, 0.7, lambda x: not x.grad and x.base != out.base)
    _write(b, function("torch.add", x, 1, out=out), out)


@rules("uniform_ normal_", "write", weight=0.4, needs=("mutation", "randomness"), effects=Effects(draws=True))
def _random(b: Builder, name: str) -> None:
    x = _target(b, dt.FLOATS)
    _write(b, method(name, x), x)
