"""Complex numbers, float8, and a tensor's bytes as another dtype."""

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.spelling import attribute, call, formula, function, like, method, rules, torch_constant
from fxgen.program import dtypes as dt
from fxgen.program.records import Type
from fxgen.program.sizes import is_static, with_dim


def _allowed(b: Builder, dtypes: tuple[str, ...]) -> list[str]:
    if not (allowed := [dtype for dtype in dtypes if dtype in b.settings.dtypes]):
        raise Misfit
    return allowed


def _parts(b: Builder) -> list[str]:
    """The real dtypes of the allowed complex ones."""
    return [dt.REAL_OF[dtype] for dtype in _allowed(b, dt.COMPLEX)]


def _has_unit_stride(b: Builder, x: Value) -> bool:
    """A contiguous tensor may have any stride in a dimension of size 1, unless it has come from a scalar."""
    if not (x.contiguous and x.rank and is_static(x.shape[-1]) and all(map(b.example, x.shape))):
        return False
    return x.shape[-1] > 1 or not b.values[x.base].rank


def _is_aligned(x: Value, count: int) -> bool:
    """Whether its elements can be taken `count` at a time. A view may start anywhere."""
    return x.base == x.id and x.shape[-1] % count == 0 and 1 not in x.shape


@rules("complex polar", "complex", weight=0.4)
def _complex(b: Builder, name: str) -> None:
    x = b.tensor(_parts(b))
    b.emit(function(f"torch.{name}", x, b.shaped(x.shape, x.dtype)), like(x, dt.COMPLEX_OF[x.dtype]))


@rules("view_as_complex", "complex", weight=0.3, data_sized=False)
def _view_as_complex(b: Builder, name: str) -> None:
    x = b.tensor(_parts(b), (1, 4), lambda x: _has_unit_stride(b, x) and _is_aligned(x, 2), static=[-1])
    b.nonempty(x)
    code = function(f"torch.{name}", method("unflatten", x, -1, (-1, 2)))
    b.emit(code, Type(with_dim(x.shape, -1, x.shape[-1] // 2), dt.COMPLEX_OF[x.dtype]), view_of=x, writable=False)


@rules("view_as_real real imag angle", "complex", weight=0.2)
def _real(b: Builder, name: str) -> None:
    x = b.tensor(_allowed(b, dt.COMPLEX))
    code = attribute(x, name) if name in ("real", "imag") else function(f"torch.{name}", x)
    kind = Type((*x.shape, 2) if name == "view_as_real" else x.shape, dt.REAL_OF[x.dtype])
    b.emit(code, kind, view_of=None if name == "angle" else x, contiguous=False, writable=False)


@rules("conj", "complex", "_conj conj_physical resolve_conj", weight=0.3)
def _conj(b: Builder, name: str) -> None:
    x = b.tensor(_allowed(b, dt.COMPLEX))
    # `conj` only sets a flag, which several operators refuse, so its result is used at once.
    spelling = b.choose("spelling", ["{0}.conj_physical()", "{0}.conj() * {0}", "{0}.conj().resolve_conj()"])
    b.emit(formula(spelling, x), like(x))


@rules("fft rfft", "complex", "fft_fft fft_rfft _fft_r2c _fft_c2c", weight=0.15)
def _fft(b: Builder, name: str) -> None:
    x = b.tensor([*_parts(b), *_allowed(b, dt.COMPLEX) * (name == "fft")], (1, 3), static=[-1])
    b.nonempty(x)
    shape = x.shape if name == "fft" else with_dim(x.shape, -1, x.shape[-1] // 2 + 1)
    b.emit(call(b, name, x, forms="torch.fft"), Type(shape, dt.COMPLEX_OF.get(x.dtype, x.dtype)), contiguous=False)


@rules("scaled_mm", "product", "_scaled_mm", weight=0.15, data_sized=False)
def _scaled_mm(b: Builder, name: str) -> None:
    if b.settings.device != "cpu":  # a GPU needs sizes that are multiples of 16
        raise Misfit
    x = b.tensor(_allowed(b, dt.FLOAT8), 2, lambda x: x.contiguous and not x.grad, static=[0, 1])
    weight = b.shaped((b.choose("out", [2, 3]), x.shape[1]), x.dtype, 0.9, where=lambda y: y.contiguous and not y.grad)
    scales = [b.special((), "float32", "positive", "buffer") for _ in "ab"]
    dtype = b.choose("dtype", _allowed(b, ("float32", "bfloat16")))
    code = function("torch._scaled_mm", x, method("t", weight), *scales, out_dtype=torch_constant(dtype))
    b.emit(code, Type((x.shape[0], weight.shape[0]), dtype))


@rules("view_dtype", "cast", overload_of="view", weight=1.2, data_sized=False)
def _view_dtype(b: Builder, name: str) -> None:
    # A sound rewrite may change the bits of a computed float: those of a NaN have no one right value.
    x = b.tensor(dt.EVERY, where=lambda x: x.dtype in dt.DISCRETE or x.constant or x.base in b.leaves)

    def fits(dtype: str) -> bool:
        ratio = dt.BITS[dtype] / dt.BITS[x.dtype]
        return ratio == 1 or (_has_unit_stride(b, x) and (ratio < 1 or _is_aligned(x, int(ratio))))

    options = [dtype for dtype in b.settings.dtypes if dtype not in ("bool", *dt.COMPLEX) and fits(dtype)]
    dtype, shape = b.choose("dtype", options), x.shape
    if dt.BITS[dtype] != dt.BITS[x.dtype]:
        b.nonempty(x)
        shape = with_dim(shape, -1, shape[-1] * dt.BITS[x.dtype] // dt.BITS[dtype])
    b.emit(method("view", x, torch_constant(dtype)), Type(shape, dtype), view_of=x, writable=False)
