"""Operators between quantize and dequantize, as PT2E's `convert_pt2e` leaves them."""

from typing import Any

from fxgen.grow.blocks import Writer
from fxgen.grow.builder import Misfit, Value
from fxgen.program.expressions import OMIT

# What may come between, in groups: with a weight, with two operands, and what keeps its operand's parameters.
_WEIGHTED = ("conv2d", "conv1d", "linear")
_JOINING = ("add", "mul", "sub", "cat")
_KEEPING = (
    "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "view", "permute", "transpose", "flatten", "slice", "unsqueeze",
    "relu", "hardtanh", "mean", "pad",
)  # fmt: skip
_RESCALING = ("sigmoid", "softmax", "tanh")
OPERATORS = _WEIGHTED + _JOINING + _KEEPING + _RESCALING
_RANKS = {"conv1d": 3, "linear": 2}
_SYMMETRIC = {"dtype": "int8", "zero_point": 0, "limits": (-127, 127)}


def _parameters(w: Writer, dtype: str) -> dict[str, Any]:
    limits = (-128, 127) if dtype == "int8" else (0, 255)
    zero_point = w.rng.choice([0, 3, -10] if dtype == "int8" else [128, 3])
    return {"dtype": dtype, "scale": w.rng.choice([0.1, 0.5, 0.02]), "zero_point": zero_point, "limits": limits}


def _observed(w: Writer, x: Value, parameters: dict[str, Any]) -> Value:
    return w("dequantize_per_tensor", w("quantize_per_tensor", x, **parameters), **parameters)


def _weight(w: Writer, shape: tuple[int, ...]) -> Value:
    b, way = w.builder, w.chooser.among(["dequantize_per_tensor", "dequantize_per_channel"])
    options = _SYMMETRIC | {"scale": 0.02, "axis": 0, "symmetric": True}
    outer, b.leaf_kind = b.leaf_kind, "buffer"
    try:
        if "int8" in b.settings.dtypes and w.maybe(0.8):
            return w(way, w.weight(shape, "buffer", "int8"), **options)
        # Not folded yet.
        stored = w(way.removeprefix("de"), w.weight(shape), **options)
        return w(way, stored, *map(b.value, b.steps[-1].operands[1:]), **options)
    finally:
        b.leaf_kind = outer


def _weighted(w: Writer, name: str, x: Value) -> Value:
    if x.rank < 2:
        raise Misfit
    kernel = w.rng.choice([1, 2])
    shape = (3, x.shape[-1]) if name == "linear" else (3, x.shape[1], *[kernel] * (x.rank - 2))
    weight, bias = _weight(w, shape), None
    if "int32" in w.builder.settings.dtypes and w.maybe(0.3):
        bias = w("dequantize_per_tensor", w.weight((3,), "buffer", "int32"), dtype="int32", scale=0.02, zero_point=0)
    y = w(name, x, weight, bias, out=3, kernel=kernel, groups=OMIT, **({"bias": True} if bias else {}))
    return w("relu", y) if w.maybe(0.3) else y


def quantized(w: Writer) -> None:
    if "float32" not in w.builder.settings.dtypes:
        raise Misfit
    w.dtype, dtype = "float32", w.rng.choice(["int8", "int8", "int8", "uint8"])
    names = [
        w.chooser.among(w.rng.choice([_WEIGHTED, _JOINING, _KEEPING, OPERATORS])) for _ in range(w.rng.randint(1, 2))
    ]
    parameters = _parameters(w, dtype)
    x = _observed(w, w.input(w.batch(), *(2, 4, 4)[4 - _RANKS.get(names[0], 4) :]), parameters)
    for name in names:
        shares = w.maybe(0.8 if name in (*_KEEPING, "cat") else 0.2)
        if name in _WEIGHTED:
            x = _weighted(w, name, x)
        elif name in _JOINING:
            other = _observed(w, w.input(*x.shape), parameters if shares else _parameters(w, dtype))
            x = w(name, x, other, others=1)
        else:
            x = w(name, x)
        parameters = parameters if shares else _parameters(w, dtype)
        x = _observed(w, x, parameters)
