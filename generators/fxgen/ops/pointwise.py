"""Pointwise operators, with broadcasting and type promotion; casts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.spelling import TABLE, absent, call, formula, function, infix, like, register, rules, torch_constant
from fxgen.program import dtypes as dt
from fxgen.program.expressions import LARGE, OMIT, OPERATORS, Operation
from fxgen.program.records import Effects, Type
from fxgen.program.signature import PASSED
from fxgen.program.sizes import broadcast

INF = float("inf")
SCALARS = (2, 1, 0, 1.0, 0.0, -1, 2.0, 0.5, 3, -0.0, -2, 1.5, 1, 0, -1.0, 0.1, 4, -0.5, 7, -3, 10)


def scalar(
    b: Builder, dtype: str | None = None, name: str = "scalar", where: Callable[[Any], Any] | None = None
) -> Any:
    """A Python number, often a neutral one; with `dtype`, one that a tensor of that dtype can hold."""
    options: Sequence[Any] = (*SCALARS, *b.scalars)
    if dtype == "bool":
        options = [True, False]
    elif dtype in dt.INTS:
        options = [
            value for value in options if type(value) is int and (0 if dtype == "uint8" else -100) <= value < 100
        ]
    return b.choose(name, options if where is None else [value for value in options if where(value)])


def promoted(*operands: Any) -> str:
    return dt.result_type(
        *(
            (x.dtype, None if x.scalar else x.rank) if isinstance(x, Value) else (type(x).__name__, None)
            for x in operands
        )
    )


def broadcast_all(*operands: Any) -> tuple[Any, ...]:
    shape: Any = ()
    for x in operands:
        if isinstance(x, Value) and (shape := broadcast(shape, x.shape)) is None:
            raise Misfit
    return shape


# names, operand dtypes, result dtype if it isn't the operand's, family, spellings
_UNARY: list[tuple[str, Sequence[str], str, str, str]] = [
    ("neg abs sign square", dt.NUMBERS, "", "unary", "torch method"),
    ("exp log sqrt rsqrt reciprocal sin cos log1p expm1", dt.ALL, "floating", "unary", "torch method"),
    ("log2 log10 exp2 tan asin acos atan sinh cosh asinh acosh atanh", dt.ALL, "floating", "analytic", "torch method"),
    ("erf erfc erfinv sinc deg2rad logit", dt.FLOATS, "", "analytic", "torch method"),
    ("floor ceil round trunc", dt.NUMBERS, "", "rounding", "torch method"),
    ("frac nan_to_num", dt.FLOATS, "", "rounding", "torch method"),
    ("sigmoid tanh", dt.ALL, "floating", "activation", "torch method"),
    ("relu", dt.NUMBERS, "", "activation", "torch method F"),
    ("silu mish selu relu6 hardswish hardsigmoid softsign tanhshrink", dt.FLOATS, "", "activation", "F"),
    ("isnan isinf isfinite logical_not", dt.ALL, "bool", "logic", "torch method"),
    ("bitwise_not", dt.DISCRETE, "", "logic", "torch method"),
]
# The operators that Python has a sign for, with their names in its `operator` module.
_SIGNED = {name: name for name in OPERATORS} | {
    "div": "truediv", "remainder": "mod", "floor_divide": "floordiv", "bitwise_not": "invert", "bitwise_and": "and_",
    "bitwise_or": "or_", "bitwise_xor": "xor", "bitwise_left_shift": "lshift", "bitwise_right_shift": "rshift",
}  # fmt: skip
_ON_COMPLEX = ("neg", "abs", "square", "exp", "reciprocal", "sin", "cos")
_COMMON = {"neg": 2, "relu": 4, "sigmoid": 2, "exp": 2}


def _unary(name: str, dtypes: Sequence[str], result: str, forms: str, b: Builder) -> None:
    x = b.tensor((*dtypes, *dt.COMPLEX) if name in _ON_COMPLEX else dtypes)
    result = dt.REAL_OF.get(x.dtype, result) if name == "abs" else result
    signed = name in _SIGNED and b.choose("infix", [True, False])
    b.emit(
        infix(_SIGNED[name], x) if signed else call(b, name, x, forms=forms),
        like(x, dt.floating(x.dtype) if result == "floating" else result),
    )


for _names, _dtypes, _result, _family, _forms in _UNARY:
    for _name in _names.split():
        _build, _aka = partial(_unary, _name, _dtypes, _result, _forms), {"square": "pow", "bitwise_not": "invert"}
        register(_name, _family, _build, _aka.get(_name, ""), weight=_COMMON.get(_name, 1))

ACTIVATION_OPTIONS: dict[str, dict[str, list[Any]]] = {
    "gelu": {"approximate": ["tanh", "none"]},
    "leaky_relu": {"negative_slope": [0.2, 0.0, 1.0, 2.0, -0.5]},
    "elu": {"alpha": [0.5, 2.0]},
    "celu": {"alpha": [0.5, 2.0]},
    "softplus": {"beta": [2.0, 0.5], "threshold": [1.0, 20.0]},
    "hardtanh": {"min_val": [0.0, -2.0, -0.5], "max_val": [6.0, 0.5, 2.0]},
    "hardshrink": {"lambd": [1.0, 0.0]},
    "softshrink": {"lambd": [1.0, 0.0]},
    "logsigmoid": {},
}


@rules(" ".join(ACTIVATION_OPTIONS), "activation")
def _activation(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS)
    options = {key: b.choose(key, [OMIT, *values]) for key, values in ACTIVATION_OPTIONS[name].items()}
    b.emit(call(b, name, x, forms="F", **options), like(x))


@rules("threshold", "activation")
def _threshold(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS)
    b.emit(function("F.threshold", x, scalar(b), scalar(b, name="value")), like(x))


def _spell(b: Builder, name: str, x: Value, y: Any, reflect: bool = True, **options: Any) -> Operation:
    plain = name in _SIGNED and all(value is OMIT for value in options.values())
    if not plain or b.choose("infix", [True, True, False]) is False:
        return call(b, name, x, y, **options)
    if reflect and not isinstance(y, Value) and b.choose("reflected", [False, False, False, True]):
        return infix(_SIGNED[name], y, x)
    return infix(_SIGNED[name], x, y)


def _second(b: Builder, x: Value, dtypes: Sequence[str], held: str | None = None) -> Any:
    if not b.choose("with_scalar", [True, False]):
        return b.partner(x, dt.alike(x.dtype, dtypes))
    return scalar(b, held)


def _either_order(b: Builder, x: Value, y: Any) -> tuple[Value, Any]:
    """Else the latest value would nearly always be on the left, and what is broadcast on the right."""
    return (y, x) if isinstance(y, Value) and b.choose("swapped", [False, False, False, True]) else (x, y)


@rules("mul", "arithmetic", "multiply", weight=6)
@rules("sub", "arithmetic", "rsub subtract", weight=3)
@rules("add", "arithmetic", weight=6)
def _arithmetic(b: Builder, name: str) -> None:
    dtypes = dt.NUMBERS if name == "sub" else dt.ALL
    x = b.tensor(dtypes + dt.COMPLEX)
    x, y = _either_order(b, x, _second(b, x, dtypes))
    dtype, alpha = promoted(x, y), OMIT
    if name != "mul" and dtype != "bool":
        alpha = b.choose("alpha", [OMIT] * 7 + [2, 1] + [-1] * (dtype != "uint8") + [0.5] * (dtype in dt.FLOATS))
    spelled = function(PASSED, y) if not isinstance(y, Value) and b.passes(0.6) else y
    b.emit(_spell(b, name, x, spelled, alpha=alpha), Type(broadcast_all(x, y), dtype))


def _divisor(b: Builder, x: Value) -> Any:
    """Integer division by 0 raises. By -1, it ends the process if it meets the least integer, which a cast NaN is."""
    real = x.dtype in dt.FLOATS
    if b.choose("with_scalar", [True, False]):
        return scalar(b, where=lambda value: value > 0 or (value < 0 and x.dtype != "uint8" and (real or value != -1)))
    return b.partner(x) if real else b.special(x.shape, x.dtype, "divisor")


@rules("div", "arithmetic", "truediv true_divide divide reciprocal", weight=3)
def _div(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS)
    mode = b.choose("rounding_mode", [OMIT] * 5 + ["floor", "trunc"])
    y = _second(b, x, dt.NUMBERS) if mode is OMIT else _divisor(b, x)
    dtype = dt.floating(promoted(x, y)) if mode is OMIT else promoted(x, y)
    b.emit(_spell(b, name, x, y, rounding_mode=mode), Type(broadcast_all(x, y), dtype))


@rules("floor_divide remainder fmod", "arithmetic", "floordiv mod")
def _modular(b: Builder, name: str) -> None:
    y = _divisor(b, x := b.tensor(dt.NUMBERS))
    b.emit(_spell(b, name, x, y, reflect=False), Type(broadcast_all(x, y), promoted(x, y)))


@rules("pow", "arithmetic", weight=2)
def _pow(b: Builder, name: str) -> None:
    x = b.tensor(dt.NUMBERS)
    real = x.dtype in dt.FLOATS
    if real and b.choose("with_scalar", [True, True, True, False]) is False:
        y: Any = b.partner(x, dt.FLOATS)
    else:
        y = b.choose("scalar", [2, 1, 0, 3, 0.5, 2.0, 1.0, -0.5, -1.0, 2, 4] + [-1, -2] * real)
    b.emit(_spell(b, name, x, y, reflect=real), Type(broadcast_all(x, y), promoted(x, y)))


@rules("eq ne lt le gt ge", "comparison")
def _compare(b: Builder, name: str) -> None:
    y = _second(b, x := b.tensor(), dt.ALL)
    b.emit(_spell(b, name, x, y), Type(broadcast_all(x, y), "bool"))


@rules("bitwise_and bitwise_or bitwise_xor", "logic", "and or xor")
def _bitwise(b: Builder, name: str) -> None:
    x = b.tensor(dt.DISCRETE)
    y = _second(b, x, dt.DISCRETE, x.dtype)
    b.emit(_spell(b, name, x, y, reflect=False), Type(broadcast_all(x, y), promoted(x, y)))


@rules("bitwise_left_shift bitwise_right_shift", "logic", "lshift rshift", weight=0.5)
def _shift(b: Builder, name: str) -> None:
    x = b.tensor(dt.INTS)
    b.emit(_spell(b, name, x, b.choose("scalar", [1, 0, 2, 3]), reflect=False), like(x))


@rules("logical_and logical_or logical_xor", "logic")
@rules("atan2 hypot copysign logaddexp xlogy", "analytic")
@rules("maximum minimum fmax fmin", "selection")
def _tensor_pair(b: Builder, name: str) -> None:
    dtypes = {"logic": dt.ALL, "analytic": dt.FLOATS, "selection": dt.NUMBERS}[TABLE[name].family]
    x, y = _either_order(b, x := b.tensor(dtypes), b.partner(x, dtypes))
    b.emit(call(b, name, x, y), Type(broadcast_all(x, y), "bool" if dtypes is dt.ALL else promoted(x, y)))


@rules("clamp", "selection", "clip", weight=2)
def _clamp(b: Builder, name: str) -> None:
    x, sides = b.tensor(dt.SIGNED), b.choose("sides", ["both", "min", "max", "both"])
    low = OMIT if sides == "max" else b.choose("min", [0, -1, 0.0, -0.5, 1, 0.5, -2])
    high = OMIT if sides == "min" else b.choose("max", [1, 6, 0, 1.0, 0.5, 2, -1])
    dtype = promoted(x, *(bound for bound in (low, high) if bound is not OMIT))
    low, high = (absent(b) if bound is OMIT else bound for bound in (low, high))
    b.emit(call(b, name, x, min=low, max=high), like(x, dtype))


@rules("clamp_min clamp_max", "selection", "clamp")
def _clamp_one_side(b: Builder, name: str) -> None:
    x, bound = b.tensor(dt.SIGNED), scalar(b)
    b.emit(call(b, name, x, bound), like(x, promoted(x, bound)))


@rules("where", "selection", weight=2)
def _where(b: Builder, name: str) -> None:
    x = b.tensor()
    mask, y = b.partner(x, dt.BOOL), _second(b, x, dt.ALL, x.dtype if x.dtype == "uint8" else None)
    first, second = (y, x) if b.choose("reflected", [False, True]) else (x, y)
    b.emit(function("torch.where", mask, first, second), Type(broadcast_all(x, mask, y), promoted(x, y)))


@rules("masked_fill", "selection", "where")
def _masked_fill(b: Builder, name: str) -> None:
    mask = b.partner(x := b.tensor(), dt.BOOL, grows=False)
    lowest = -LARGE if b.settings.finite else -INF
    value = lowest if x.dtype in dt.FLOATS and b.choose("infinite", [False, False, True]) else scalar(b, x.dtype)
    b.emit(call(b, name, x, mask, value), like(x))


@rules("lerp", "arithmetic")
def _lerp(b: Builder, name: str) -> None:
    y = b.partner(x := b.tensor(dt.FLOATS))
    b.emit(call(b, name, x, y, b.choose("scalar", [0.5, 0.0, 1.0, 0.25])), Type(broadcast_all(x, y), x.dtype))


@rules("addcmul addcdiv", "arithmetic")
def _add_product(b: Builder, name: str) -> None:
    x = b.tensor(dt.FLOATS)
    y, z, value = b.partner(x), b.partner(x), b.choose("value", [OMIT, 2, 0.5])
    b.emit(function(f"torch.{name}", x, y, z, value=value), Type(broadcast_all(x, y, z), x.dtype))


_CAST_METHODS = dict(
    zip(dt.ALL, ["float", "double", "half", "bfloat16", "long", "int", "short", "char", "byte", "bool"])
)
_CASTS = ["{}.to({})", "{}.to({})", "{}.to(dtype={})", "{}.METHOD()", "{}.type({})", "{}.to({}, copy=True)"]
_CAST_NAMES = "_to_copy convert_element_type type float double half long int"


@rules("to", "cast", _CAST_NAMES, weight=6)
def _to(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY)
    common = ("float32", "float32", "float64", "float16", "int64", "int32", x.dtype)
    # A cast from complex numbers to real ones only warns that it drops half of each.
    options = dt.COMPLEX if x.dtype in dt.COMPLEX else common * 2 + dt.ALL * 2 + dt.FLOAT8
    dtype = b.choose("dtype", [dtype for dtype in options if dtype in b.settings.dtypes])
    spelling = b.choose("spelling", [text for text in _CASTS if dtype in _CAST_METHODS or "METHOD" not in text])
    shares = dtype == x.dtype and "copy" not in spelling
    code = formula(spelling.replace("METHOD", _CAST_METHODS.get(dtype, "")), x, torch_constant(dtype))
    b.emit(code, like(x, dtype), view_of=x if shares else None, contiguous=x.contiguous)


@rules("type_as", "cast", "to _to_copy", effects=Effects(lender=1))
def _type_as(b: Builder, name: str) -> None:
    x, y = b.tensor(), b.tensor()
    code = formula(b.choose("spelling", ["{}.type_as({})", "{}.to({}.dtype)"]), x, y)
    b.emit(code, like(x, y.dtype), view_of=x if x.dtype == y.dtype else None, contiguous=x.contiguous)


@rules("clone", "copy", weight=3)
def _clone(b: Builder, name: str) -> None:
    x = b.tensor(dt.EVERY)
    formats = [OMIT, OMIT, "contiguous_format", "preserve_format"] + ["channels_last"] * (x.rank == 4)
    layout = b.choose("memory_format", formats)
    code = call(b, name, x, memory_format=torch_constant(layout))
    b.emit(code, like(x), contiguous={"contiguous_format": True, "channels_last": False}.get(layout))
