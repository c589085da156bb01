"""The operators that only backward graphs have. Each takes the gradient first."""

from typing import Any

from fxgen.grow.builder import Builder
from fxgen.ops.spelling import formula, function, like, rules, shape_arguments, torch_constant
from fxgen.program import dtypes as dt
from fxgen.program.expressions import Operation
from fxgen.program.records import Type
from fxgen.program.sizes import with_dim

# What each takes after the gradient and the tensor that forward has saved.
_POINTWISE: dict[str, list[tuple[Any, ...]]] = {
    "threshold_backward": [(0,), (0,), (0.5,)],
    "sigmoid_backward": [()],
    "tanh_backward": [()],
    "gelu_backward": [()],
    "silu_backward": [()],
    "hardtanh_backward": [(-1.0, 1.0), (0.0, 6.0)],
    "leaky_relu_backward": [(0.01, False), (0.2, False)],
}


def _backward(names: str) -> Any:
    return rules(names, "backward", weight=0.1, data_sized=False)


def _aten(name: str, *args: Any) -> Operation:
    return function(f"torch.ops.aten.{name}.default", *args)


@_backward(" ".join(_POINTWISE))
def _pointwise(b: Builder, name: str) -> None:
    gradient = b.tensor(dt.FLOATS)
    saved = b.shaped(gradient.shape, gradient.dtype, 0.1)
    b.emit(_aten(name, gradient, saved, *b.choose("options", _POINTWISE[name])), like(gradient))


@_backward("softmax_backward_data log_softmax_backward_data")
def _softmax(b: Builder, name: str) -> None:
    gradient = b.tensor(dt.FLOATS, (1, 4))
    b.nonempty(gradient)
    saved = b.shaped(gradient.shape, gradient.dtype, 0.1)
    b.emit(_aten(f"_{name}", gradient, saved, b.dim(gradient), torch_constant(gradient.dtype)), like(gradient))


@_backward("select_backward slice_backward")
def _spread(b: Builder, name: str) -> None:
    """The gradient among zeros, in the place that forward took."""
    selects = name == "select_backward"
    gradient = b.tensor(dt.FLOATS, (1 - selects, 4))
    dim, start = b.choose("dim", range(gradient.rank + selects)), b.choose("start", [0, 1])
    shape, sizes = list(gradient.shape), shape_arguments(gradient)
    if selects:
        shape[dim:dim] = sizes[dim:dim] = [2]
        code = _aten(name, gradient, sizes, dim, start)
    else:
        shape[dim], sizes[dim] = (
            shape[dim] + 1,
            formula("{} + 1", sizes[dim]) if type(sizes[dim]) is not int else sizes[dim] + 1,
        )
        code = _aten(name, gradient, sizes, dim, start, 2**63 - 1 if start else -1, 1)
    b.emit(code, Type(tuple(shape), gradient.dtype), contiguous=True)


@_backward("native_layer_norm_backward")
def _layer_norm(b: Builder, name: str) -> None:
    gradient = b.tensor(dt.WIDE, (2, 4), static=[-1])
    b.nonempty(gradient)
    x, last = b.shaped(gradient.shape, gradient.dtype, 0.1), gradient.shape[-1:]
    weight, bias = (b.shaped(last, x.dtype, 0.9, 0.1) for _ in "wb")
    # Its kernel reads these two as if they were contiguous.
    mean = formula("{}.mean(-1, True).contiguous()", x)
    scale = formula("({}.var(-1, correction=0, keepdim=True) + 1e-05).rsqrt().contiguous()", x)
    code = _aten(name, gradient, x, list(last), mean, scale, weight, bias, [True] * 3)
    b.emit(code, like(x), like(weight), like(bias), contiguous=False)


@_backward("convolution_backward")
def _convolution(b: Builder, name: str) -> None:
    gradient = b.tensor(dt.WIDE, (3, 4), static=[1])
    b.nonempty(gradient)
    count, kernel, channels = gradient.rank - 2, b.choose("kernel", [1, 2]), b.choose("channels", [2, 3])
    shape = with_dim((*gradient.shape[:2], *(size + kernel - 1 for size in gradient.shape[2:])), 1, channels)
    x = b.shaped(shape, gradient.dtype, 0.1)
    weight = b.shaped((gradient.shape[1], channels, *[kernel] * count), x.dtype, 0.9)
    ones, zeros = [1] * count, [0] * count
    code = _aten(name, gradient, x, weight, [weight.shape[0]], ones, zeros, ones, False, zeros, 1, [True] * 3)
    b.emit(code, like(x), like(weight), Type(weight.shape[:1], x.dtype), contiguous=False)


@_backward("embedding_dense_backward")
def _embedding(b: Builder, name: str) -> None:
    gradient, rows = b.tensor(dt.FLOATS, (2, 3), static=[-1]), b.choose("rows", [3, 4])
    b.nonempty(gradient)
    indices, padding = b.special(gradient.shape[:-1], "int64", rows), b.choose("padding_idx", [-1, 0])
    b.emit(_aten(name, gradient, indices, rows, padding, False), Type((rows, gradient.shape[-1]), gradient.dtype))
