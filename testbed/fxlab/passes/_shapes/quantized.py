"""Quantized tensors in the fake modes. PyTorch has no fake ones, so an integer tensor carries their parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, in_kernel_invocation_manager

from fxlab.passes._shapes.layouts import Layout, symbolic_strides

_STORAGE_DTYPES = {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}
_PARAMETER_NAMES = {
    "quantize_per_tensor": ("input", "scale", "zero_point", "dtype"),
    "quantize_per_channel": ("input", "scales", "zero_points", "axis", "dtype"),
}
_READERS = {"q_scale": "scale", "q_zero_point": "zero_point", "q_per_channel_axis": "axis", "qscheme": "qscheme"}
_SIZE_READERS = {"size", "dim", "numel", "stride"}
# These leave a per-tensor scale and zero point as they are.
_REARRANGING = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "permute", "t", "getitem"}
_REARRANGING |= {"select", "slice", "narrow", "contiguous", "clone", "detach", "relu"}


def quantization_of(tensor: Any) -> tuple[torch.dtype, dict[str, Any]] | None:
    """The dtype and parameters of a quantized tensor, or of an integer tensor that stands for one."""
    if not isinstance(tensor, torch.Tensor):
        return None
    if not tensor.is_quantized:
        return tensor.__dict__.get("_quantization")
    if tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return tensor.dtype, {
            "qscheme": tensor.qscheme(),
            "scale": tensor.q_scale(),
            "zero_point": tensor.q_zero_point(),
        }
    return tensor.dtype, {
        "qscheme": tensor.qscheme(),
        "scale": tensor.q_per_channel_scales().tolist(),
        "zero_point": tensor.q_per_channel_zero_points().tolist(),
        "axis": tensor.q_per_channel_axis(),
    }


def _marked(tensor: torch.Tensor, quantization: Any) -> torch.Tensor:
    tensor.__dict__["_quantization"] = quantization
    return tensor


def integer_standin(real: torch.Tensor, quantization: Any) -> torch.Tensor:
    empty = torch.empty_strided(real.shape, real.stride(), dtype=_STORAGE_DTYPES[real.dtype], device=real.device)
    return _marked(empty, quantization)


def with_quantized_dtype(tensor: torch.Tensor, quantization: Any) -> torch.Tensor:
    """A stand-in as callers get it. Few fake kernels take one, so the run itself keeps to integers."""
    with in_kernel_invocation_manager(tensor.fake_mode):  # type: ignore[attr-defined]
        viewed = torch.ops.aten.view.dtype(tensor, quantization[0])
    return _marked(FakeTensor(tensor.fake_mode, viewed, tensor.fake_device), quantization)  # type: ignore[attr-defined]


def _converted(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    layout = Layout.of(tensor)
    strides = symbolic_strides(tensor.shape, Layout.dense(layout.sizes, layout.suggested_order()))
    return torch.empty_strided(tensor.shape, strides, dtype=dtype, device=tensor.device)


def involves_quantization(name: str, target: Any, operands: Sequence[torch.Tensor]) -> bool:
    if name in _PARAMETER_NAMES:  # the quantized_decomposed operators share these names, and use plain tensors
        return "quantized_decomposed" not in getattr(target, "__module__", "")
    return any("_quantization" in operand.__dict__ for operand in operands)


def emulate(name: str, args: Any, kwargs: Any, run: Callable[[], Any], read: Callable[[Any], Any]) -> Any:
    """The result of a call that makes or takes a quantized tensor. `read` gives an argument's values."""
    if name in _PARAMETER_NAMES:
        given = dict(zip(_PARAMETER_NAMES[name], args)) | kwargs
        if name == "quantize_per_tensor":
            scheme, scale, zero_point = torch.per_tensor_affine, float(read(given["scale"])), read(given["zero_point"])
            extra = {}
        else:
            is_float = given["zero_points"].is_floating_point()
            scheme = torch.per_channel_affine_float_qparams if is_float else torch.per_channel_affine
            scale, zero_point, extra = read(given["scales"]), read(given["zero_points"]), {"axis": given["axis"]}
        parameters = {"qscheme": scheme, "scale": scale, "zero_point": zero_point, **extra}
        return _marked(_converted(given["input"], _STORAGE_DTYPES[given["dtype"]]), (given["dtype"], parameters))
    quantization = quantization_of(args[0]) if args else None
    if quantization is not None:
        if name in ("dequantize", "int_repr"):
            return _converted(args[0], torch.float32 if name == "dequantize" else args[0].dtype)
        if name in _READERS:
            return quantization[1][_READERS[name]]
        if name in _SIZE_READERS or (name == "getattr" and args[1] in ("shape", "ndim", "device")):
            return run()
        if name in _REARRANGING and "axis" not in quantization[1]:
            return _marked(run(), quantization)
    raise NotImplementedError(f"PyTorch has no fake {name} for quantized tensors; use mode='real'")
