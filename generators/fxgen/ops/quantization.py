"""The quantize and dequantize operators of PT2E."""

from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.ops.spelling import function, like, method, rules, torch_constant
from fxgen.program.sizes import is_static

_NAMESPACE = "torch.ops.quantized_decomposed"
_IMPORT = ("import torch.ao.quantization.fx._decomposed",)
_LIMITS = {
    "int8": [(-128, 127)] * 3 + [(-127, 127), (-16, 15)],
    "uint8": [(0, 255)] * 3 + [(0, 127)],
    "int16": [(-32768, 32767)],
    "int32": [(-(2**31), 2**31 - 1)],  # of a bias, which is only ever dequantized
}
_STORED = ["int8"] * 6 + ["uint8", "int16"]
_ZERO_POINTS = {"uint8": [128, 0, 3]}


def _operand(b: Builder, name: str, **options: Any) -> tuple[Value, str, str]:
    """The operand, the integer dtype and the result's dtype."""
    if name.startswith("quantize"):
        x, stored = b.tensor(("float32",), **options), b.choose("dtype", _STORED)
        return x, stored, stored
    offered = [x.dtype for x in [b.offered()] if x and x.dtype in _LIMITS]
    stored = b.choose("dtype", offered or _STORED)
    return b.tensor((stored,), **options), stored, "float32"


@rules("quantize_per_tensor dequantize_per_tensor", "quantization", imports=_IMPORT)
def _per_tensor(b: Builder, name: str) -> None:
    x, stored, dtype = _operand(b, name)
    scale = b.choose("scale", [0.1, 0.5, 0.02])
    zero_point = b.choose("zero_point", _ZERO_POINTS.get(stored, [0, 3, -10]))
    limits = b.choose("limits", _LIMITS[stored])
    b.emit(
        function(f"{_NAMESPACE}.{name}.default", x, scale, zero_point, *limits, torch_constant(stored)), like(x, dtype)
    )


# Only a search that names it draws this one, since fake tensors can't hold it and most captures raise.
@rules("quantized_tensor", "quantized_tensor", data_sized=False, weight=0)
def _quantized_tensor(b: Builder, name: str) -> None:
    """A tensor of a quantized dtype, between two nodes of the graph."""
    x = b.tensor(("float32",), (1, 4), lambda x: not x.grad, static=[0])
    b.nonempty(x)
    if b.choose("per_channel", [False, True]):
        scales, zero_points = (b.special(x.shape[:1], *kind) for kind in (("float32", "positive"), ("int64", 4)))
        quantized = function("torch.quantize_per_channel", x, scales, zero_points, 0, torch_constant("qint8"))
    else:
        quantized = function("torch.quantize_per_tensor", x, b.choose("scale", [0.1, 0.5]), 3, torch_constant("quint8"))
    b.emit(method("dequantize", quantized), like(x), contiguous=False)


@rules("quantize_per_channel dequantize_per_channel", "quantization", imports=_IMPORT, weight=0.5)
def _per_channel(b: Builder, name: str) -> None:
    x, stored, dtype = _operand(b, name, rank=(2, 4), static=[0])
    axis = b.choose("axis", [0, 0, *(dim for dim, size in enumerate(x.shape) if is_static(size) and size)])
    scales = b.special((x.shape[axis],), "float32", "positive", "buffer")
    zero_points = b.special((x.shape[axis],), "int64", 1 if b.choose("symmetric", [False, True]) else 4, "buffer")
    limits = b.choose("limits", _LIMITS[stored])
    code = function(f"{_NAMESPACE}.{name}.default", x, scales, zero_points, axis, *limits, torch_constant(stored))
    b.emit(code, like(x, dtype), contiguous=False)
