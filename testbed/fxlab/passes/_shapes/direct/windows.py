"""Direct rules for the operators on images, sound and volumes. `axes` counts the dimensions after the channels."""

from collections.abc import Sequence
from typing import Any

import torch

from fxlab.passes._shapes.direct.results import (
    New,
    Sizes,
    agreed,
    contiguous,
    float_dtype,
    in_format_of,
    is_plainly_contiguous,
    looks_contiguous,
    require,
    require_sizes,
    size_list,
)
from fxlab.passes._shapes.sizes import as_torch
from fxlab.passes._shapes.specs import Spec


def _for_each_axis(setting: Any, axes: int) -> Sequence[int]:
    values = size_list(setting)
    require(len(values) in (1, axes) and all(type(value) is int for value in values))
    return values * (axes // len(values))


def _windows(sizes: Sizes, kernel: Sizes, stride: Any, padding: Any, dilation: Any, ceil: bool = False) -> list[Any]:
    """How many times a window fits along each axis."""
    counts = []
    settings = [_for_each_axis(setting, len(sizes)) for setting in (stride, padding, dilation)]
    for size, width, step, margin, spacing in zip(sizes, kernel, *settings, strict=True):
        require(step > 0 and margin >= 0 and spacing > 0)
        reach = 2 * margin - spacing * (width - 1) - 1
        count = size + (reach + 1) if step == 1 else (size + (reach + (step - 1) * ceil)) // step + 1
        counts.append(count - 1 if ceil and (count - 1) * step >= size + margin else count)  # none starts in the margin
    return counts


def _spans(sizes: Sizes, kernel: Sizes, *settings: Any) -> list[Any]:
    """The sizes from which a convolution would give these."""
    spans = []
    each_axis = [_for_each_axis(setting, len(sizes)) for setting in settings]
    for size, width, step, margin, spacing, extra in zip(sizes, kernel, *each_axis, strict=True):
        require(margin >= 0 and spacing > 0 and 0 <= extra < step)
        spans.append(size * step + (spacing * (width - 1) + extra + 1 - 2 * margin - step))
    return spans


def convolution(
    x: Spec,
    weight: Spec,
    bias: Spec | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    is_transposed: bool,
    output_padding: Any,
    groups: int,
    /,
) -> New:
    require(3 <= len(x.sizes) == len(weight.sizes) <= 5 and x.device.type == "cpu")
    # What becomes of a channels-last operand in other convolutions depends on the backend that torch picks.
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    is_basic = not is_transposed and set(size_list(dilation)) == {1} and has_onednn
    require(is_plainly_contiguous(weight) and (is_basic or looks_contiguous(x)))
    require(is_plainly_contiguous(x) or not x.layout.is_contiguous())
    whole, part, *kernel = weight.sizes
    require(type(groups) is int and groups > 0 and whole % groups == 0)
    inputs, channels = (whole, part * groups) if is_transposed else (part * groups, whole)
    agreed(x.sizes[1], inputs)
    require_sizes((channels,), bias)
    if is_transposed:
        sizes = _spans(x.sizes[2:], tuple(kernel), stride, padding, dilation, output_padding)
    else:
        require(not any(size_list(output_padding)))
        sizes = _windows(x.sizes[2:], tuple(kernel), stride, padding, dilation)
    return in_format_of(x, (x.sizes[0], channels, *sizes), float_dtype(x, weight, bias))


def conv(
    axes: int,
    x: Spec,
    /,
    weight: Spec,
    bias: Spec | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> New:
    require(len(x.sizes) == axes + 2)
    return convolution(x, weight, bias, stride, padding, dilation, False, 0, groups)


def _resampled(axes: int, x: Spec, sizes: Sequence[Any]) -> New:
    require(len(x.sizes) == axes + 2 == len(sizes) + 2)
    require(axes < 3 or x.dtype in (torch.float32, torch.float64))  # some of those kernels take no others
    return in_format_of(x, (*x.sizes[:2], *sizes), float_dtype(x))


def max_pool(
    axes: int,
    x: Spec,
    /,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> New:
    kernel = tuple(_for_each_axis(kernel_size, axes))
    require(type(ceil_mode) is bool and min(kernel) > 0)
    require(all(0 <= 2 * margin <= width for margin, width in zip(_for_each_axis(padding, axes), kernel)))
    return _resampled(axes, x, _windows(x.sizes[2:], kernel, stride or kernel, padding, dilation, ceil_mode))


def max_pool_with_indices(axes: int, x: Spec, /, *args: Any, **kwargs: Any) -> tuple[New, New]:
    values = max_pool(axes, x, *args, **kwargs)
    return values, values._replace(dtype=torch.int64)


def avg_pool(
    axes: int,
    x: Spec,
    /,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: Any = False,
    _pads: Any = True,
    by: Any = None,
) -> New:
    require(
        by != 0 and (axes < 3 or all(size >= width for size, width in zip(x.sizes[2:], _for_each_axis(kernel_size, 3))))
    )
    return max_pool(axes, x, kernel_size, stride, padding, 1, ceil_mode)


def adaptive_avg_pool(axes: int, x: Spec, /, output_size: Any) -> New:
    return _resampled(axes, x, size_list(output_size))


def upsample(axes: int, x: Spec, output_size: Any, /, *rest: Any) -> New:
    """If no size is given, the factors come last."""
    require(1 not in x.layout.sizes[1:] and x.dtype in (torch.float32, torch.float64))
    if output_size is not None:
        require(not rest or not isinstance(rest[-1], (list, tuple)))
        return _resampled(axes, x, size_list(output_size))
    require(all(factor == int(factor) or type(as_torch(size)) is int for size, factor in zip(x.sizes[2:], rest[-1])))
    pairs = zip(x.sizes[2:], rest[-1], strict=True)
    return _resampled(axes, x, [size * int(by) if by == int(by) else int(size * by) for size, by in pairs])


def pad_from_within(axes: int, x: Spec, widths: Any, /, *, reflects: bool) -> New:
    widths = size_list(widths)
    pairs = list(zip(x.sizes[2:], widths[-2::-2], widths[::-2], strict=True))
    require(all(width >= 0 and (not reflects or width < size) for size, *both in pairs for width in both))
    return _resampled(axes, x, [size + (before + after) for size, before, after in pairs])


def sample_grid(x: Spec, grid: Spec, interpolation: int, padding: int, _align_corners: bool, /) -> New:
    batch, height, width, coordinates = grid.sizes
    require(len(x.sizes) == 4 and coordinates == 2 and {interpolation, padding} <= {0, 1, 2})
    return contiguous((agreed(x.sizes[0], batch), x.sizes[1], height, width), float_dtype(x, grid))


def affine_grid(matrices: Spec, size: Any, _align_corners: bool, /) -> New:
    batch, _, height, width = size_list(size)
    require(matrices.sizes[1:] == (2, 3) and matrices.dtype in (torch.float32, torch.float64))
    return contiguous((agreed(matrices.sizes[0], batch), height, width, 2), float_dtype(matrices))
