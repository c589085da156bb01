"""Describing a tensor as PyTorch's `TensorMetadata`."""

import torch
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes._shapes.layouts import Layout
from fxlab.passes._shapes.quantized import quantization_of

_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)


def describe(tensor: torch.Tensor) -> TensorMetadata:
    if tensor.is_nested and tensor.layout is torch.strided:
        raise TypeError("a strided nested tensor has no shape; use layout=torch.jagged")
    has_strides = tensor.layout is torch.strided
    dtype, qparams = quantization_of(tensor) or (tensor.dtype, {})
    return TensorMetadata(
        tensor.shape,
        dtype,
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
    # Any order fits a dimension of size 0 or 1, so where that is an accident of the example, it shows nothing.
    if any(type(size) is not int and example < 2 for size, example in zip(tensor.shape, layout.sizes)):
        return None
    if layout.is_contiguous():
        return torch.contiguous_format
    return _FORMATS[tensor.dim() - 3] if layout.is_channels_last() else None
