"""Direct rules for products, normalisations, convolutions and attention."""

import math
from typing import Any

import torch

from fxlab.passes._eager import plain_eager
from fxlab.passes._shapes.direct.results import (
    FLOATS,
    NO_STATISTIC,
    New,
    Writing,
    agreed,
    broadcast,
    contiguous,
    dimension,
    examples,
    float_dtype,
    in_format_of,
    is_contiguous,
    is_plainly_contiguous,
    laid_out,
    looks_contiguous,
    replaced,
    require,
    require_sizes,
    size_list,
)
from fxlab.passes._shapes.layouts import Layout, dense_strides, sorted_order
from fxlab.passes._shapes.specs import Spec


def linear(x: Spec, /, weight: Spec, bias: Spec | None = None) -> New:
    features, inputs = weight.sizes
    agreed(x.sizes[-1], inputs)
    require_sizes((features,), bias)
    return contiguous((*x.sizes[:-1], features), float_dtype(x, weight, bias))


def matmul(x: Spec, other: Spec, /) -> New:
    *batch, rows, inner = x.sizes
    *other_batch, other_inner, columns = other.sizes
    # One matrix times a batch is computed transposed.
    require(not other_batch or (batch and batch != [1]) or batch == other_batch)
    agreed(inner, other_inner)
    return contiguous((*broadcast([tuple(batch), tuple(other_batch)]), rows, columns), float_dtype(x, other))


def mm(x: Spec, other: Spec, /) -> New:
    require(len(x.sizes) == len(other.sizes) == 2)
    return matmul(x, other)


def bmm(x: Spec, other: Spec, /) -> New:
    require(len(x.sizes) == len(other.sizes) == 3)
    agreed(x.sizes[0], other.sizes[0])
    return matmul(x, other)


def add_product(multiply: Any, bias: Spec, x: Spec, other: Spec, /, *, beta: Any = 1, alpha: Any = 1) -> New:
    require({type(beta), type(alpha)} <= {int, float})
    product = multiply(x, other)
    require(bias.dtype is product.dtype and broadcast([product.sizes, bias.sizes]) == product.sizes)
    return product


def embedding(weight: Spec, indices: Spec, /, *_gradient_options: Any) -> New:
    _, width = weight.sizes
    require(indices.dtype in (torch.int64, torch.int32) and indices.sizes)
    return contiguous((*indices.sizes, width), weight.dtype)


def layer_norm(
    x: Spec,
    /,
    normalized_shape: Any,
    weight: Spec | None = None,
    bias: Spec | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> New:
    normalized = size_list(normalized_shape)
    require(0 < len(normalized) <= len(x.sizes))
    tail = tuple(map(agreed, x.sizes[-len(normalized) :], normalized))
    require_sizes(tail, weight, bias)
    return contiguous(x.sizes[: -len(tail)] + tail, float_dtype(x, weight, bias))


def native_layer_norm(x: Spec, normalized_shape: Any, /, *rest: Any) -> tuple[New, New, New]:
    require(x.dtype in (torch.float32, torch.float64))  # for narrower types, the statistics' differs by device
    count = len(normalized_shape)
    statistic = contiguous(x.sizes[:-count] + (1,) * count, x.dtype)._replace(is_differentiable=False)
    return layer_norm(x, normalized_shape, *rest), statistic, statistic


def softmax(x: Spec, /, dim: int, dtype: Any = None, *, _stacklevel: int = 3) -> New:
    dimension(dim, len(x.sizes))
    require((dtype or x.dtype) in FLOATS)  # `_softmax` has False in this place
    return contiguous(x.sizes, dtype or x.dtype)


def batch_norm(x: Spec, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, /, *_settings: Any) -> Any:
    require(type(training) is bool and x.device.type == "cpu" and (mean is None) == (variance is None))
    require(training if mean is None else not mean.requires_grad and not variance.requires_grad)
    require(not training or math.prod(x.layout.sizes) > x.layout.sizes[1])
    require_sizes((x.sizes[1],), weight, bias, mean, variance)
    require(not looks_contiguous(x) or x.layout.is_contiguous() or not x.layout.is_channels_last())
    result = in_format_of(x, x.sizes, float_dtype(x, weight, bias, mean, variance))
    return Writing(result) if training and mean is not None else result


def native_batch_norm(
    x: Spec, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, /, *_settings: Any
) -> Any:
    normalised = batch_norm(x, weight, bias, mean, variance, training)
    require(type(normalised) is New)
    statistic = NO_STATISTIC[x.dtype]
    if training:
        statistic = statistic._replace(sizes=(x.sizes[1],))
    return normalised, statistic, statistic


def batch_norm_no_training(x: Spec, weight: Any, bias: Any, mean: Any, variance: Any, /, *_settings: Any) -> Any:
    return native_batch_norm(x, weight, bias, mean, variance, False)


def group_norm(
    x: Spec, /, num_groups: int, weight: Spec | None = None, bias: Spec | None = None, *_settings: Any
) -> New:
    batch, channels = x.sizes[:2]
    require(channels % num_groups == 0)
    require(batch > 1 or math.prod(x.layout.sizes) > num_groups)
    require_sizes((channels,), weight, bias)
    return in_format_of(x, x.sizes, float_dtype(x, weight, bias))


def native_group_norm(x: Spec, weight: Any, bias: Any, *sizes: Any) -> tuple[New, New, New]:
    batch, channels, area, groups, _eps = sizes
    require(x.dtype in (torch.float32, torch.float64) and (is_contiguous(x) or not looks_contiguous(x)))
    require((batch, channels, area) == (*x.sizes[:2], math.prod(x.sizes[2:])))
    statistic = contiguous((x.sizes[0], groups), x.dtype)
    return group_norm(x, groups, weight, bias), statistic, statistic


def glu(x: Spec, /, dim: int = -1) -> New:
    dim = dimension(dim, len(x.sizes))
    require(is_plainly_contiguous(x) and x.sizes[dim] % 2 == 0 and 1 not in x.layout.sizes and x.layout.sizes[dim] > 2)
    return contiguous(replaced(x.sizes, dim, x.sizes[dim] // 2), float_dtype(x))


def recurrent(gates: int, x: Spec, state: Any, weights: Any, has_biases: bool, layers: int, /, *settings: Any) -> Any:
    """Eager writes a step at a time, and with `batch_first` then transposes the output."""
    _dropout, _training, is_bidirectional, batch_first = settings
    states, directions = [state] if type(state) is Spec else state, 1 + is_bidirectional
    (steps, batch), width = x.sizes[1::-1] if batch_first else x.sizes[:2], states[0].sizes[-1]
    require(len(x.sizes) == 3 and x.device.type == "cpu" and len(states) == 1 + (gates == 4))
    require(1 not in examples((steps, batch, width)) and all(map(is_plainly_contiguous, states)))
    require_sizes((layers * directions, batch, width), *states)
    inputs = [x.sizes[2]] * directions + [directions * width] * (layers - 1) * directions
    tails = [tail for each in inputs for tail in [(each,), (width,), *[()] * 2 * has_biases]]
    require([each.sizes for each in weights] == [(gates * width, *tail) for tail in tails])
    # Which of the results need gradients depends on the backend, unless all do or none.
    require(len({each.requires_grad for each in weights}) == 1)
    require(weights[0].requires_grad or not any(each.requires_grad for each in (x, *states)))
    sizes = *x.sizes[:2], directions * width
    output = New(
        sizes, dense_strides(sizes, (2, 0, 1) if batch_first else (2, 1, 0)), float_dtype(x, *states, *weights)
    )
    return output, *[contiguous(each.sizes, each.dtype) for each in states]


def attention(
    query: Spec,
    key: Spec,
    value: Spec,
    /,
    attn_mask: Spec | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> New:
    require(dropout_p == 0 and type(is_causal) is bool and query.device.type == "cpu")
    require(all(each.layout.strides[-1] == 1 for each in (query, key, value)) and 0 not in query.layout.strides)
    batch, heads, length, width = query.sizes
    _, key_heads, key_length, _ = key.sizes
    for operand in (key, value):
        require(len(operand.sizes) == 4)
        batch, key_heads, key_length, width = map(agreed, (batch, key_heads, key_length, width), operand.sizes)
    require(heads == key_heads or (enable_gqa and heads % key_heads == 0))
    scores = batch, heads, length, key_length
    require(attn_mask is None or examples(broadcast([scores, attn_mask.sizes])) == examples(scores))

    sizes = batch, heads, length, width
    order = _attention_order([query, key, value, attn_mask], is_causal, enable_gqa)
    return laid_out(sizes, Layout.dense(examples(sizes), order), float_dtype(query, key, value))


def _attention_order(operands: list[Spec | None], is_causal: bool, enable_gqa: bool) -> tuple[int, ...]:
    """The order of the result's dimensions in memory, from a run on a miniature.

    It depends on the backend, on the flags that choose one and on torch's version, but not on how large a size is.
    """

    def miniature(x: Spec) -> torch.Tensor:
        sizes = [min(size, 2) for size in x.layout.sizes]
        order = sorted_order(x.layout.sizes, [x.layout])
        tensor = torch.empty_permuted(sizes, order[::-1], dtype=x.dtype).fill_(1)
        return tensor.requires_grad_(x.requires_grad)

    grad_enabled = torch.is_grad_enabled()
    with plain_eager(), torch.set_grad_enabled(grad_enabled):
        tensors = [None if x is None else miniature(x) for x in operands]
        result = torch.ops.aten.scaled_dot_product_attention.default(*tensors, 0.0, is_causal, enable_gqa=enable_gqa)
        layout = Layout.of(result)
    return sorted_order(layout.sizes, [layout])
