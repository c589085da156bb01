"""Describing a tensor as PyTorch's `TensorMetadata`."""

from typing import Any

import torch
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes._shapes.layouts import Layout

_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
_PER_TENSOR = (torch.per_tensor_affine, torch.per_tensor_symmetric)


def describe(tensor: torch.Tensor) -> TensorMetadata:
    if tensor.is_nested and tensor.layout is torch.strided:
        raise TypeError("a strided nested tensor has no shape; use layout=torch.jagged")
    has_strides = tensor.layout is torch.strided
    qparams = quantization_of(tensor)
    return TensorMetadata(
        tensor.shape,
        tensor.dtype,
        tensor.requires_grad,
        tensor.stride() if has_strides else (),
        _memory_format(tensor) if has_strides else None,
        bool(qparams),
        qparams,
    )


def _memory_format(tensor: torch.Tensor) -> torch.memory_format | None:
    if not tensor._has_symbolic_sizes_strides:
        return next((each for each in _FORMATS if tensor.is_contiguous(memory_format=each)), None)
    layout = Layout.of(tensor)
    if layout.is_contiguous():
        return torch.contiguous_format
    return _FORMATS[tensor.dim() - 3] if layout.is_channels_last() else None


def quantization_of(tensor: torch.Tensor) -> dict[str, Any]:
    if not tensor.is_quantized:
        return {}
    if tensor.qscheme() in _PER_TENSOR:
        return {"qscheme": tensor.qscheme(), "scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    return {
        "qscheme": tensor.qscheme(),
        "scale": tensor.q_per_channel_scales().tolist(),
        "zero_point": tensor.q_per_channel_zero_points().tolist(),
        "axis": tensor.q_per_channel_axis(),
    }
