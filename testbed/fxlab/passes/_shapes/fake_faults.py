"""Operators whose fake kernels give another shape or dtype than their real ones, and how to mend that."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_false, statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from fxlab.passes._shapes.standins import NeedsData
from fxlab.passes._shapes.symbols import unknown_size

aten = torch.ops.aten
_SUM = 0  # a mode of embedding_bag


def _with_true_bias_size(grad: Any, data: Any, weight: Any, _bias_sizes: Any, *rest: Any) -> tuple[Any, ...]:
    """Eager ignores `bias_sizes`: the bias gradient has one element for each output channel."""
    return grad, data, weight, [grad.shape[1]], *rest


def _with_dim_from_the_front(x: Any, inverse: bool = False, counts: bool = False, dim: Any = None) -> tuple[Any, ...]:
    """The fake kernel slices the shape at `dim + 1`, which is its start for a `dim` of -1."""
    return x, inverse, counts, dim if dim is None else dim % max(x.dim(), 1)


def _with_contiguous_operands(grad: Any, x: Any, *rest: Any) -> tuple[Any, ...]:
    """The fake kernel takes views that a channels-last operand doesn't allow."""
    return grad.contiguous(), x.contiguous(), *rest


def _with_a_known_rank(x: Any, dims: Any) -> tuple[Any, ...]:
    """The fake kernel takes a size that depends on data to be other than 1."""
    for dim in ([dims] if isinstance(dims, int) else dims) if x.dim() else ():
        is_one = x.shape[dim] == 1
        if free_unbacked_symbols(x.shape[dim]) and not (
            statically_known_true(is_one) or statically_known_false(is_one)
        ):
            raise NeedsData(f"the result's rank depends on whether {x.shape[dim]}, which depends on data, is 1")
    return x, dims


def _workspace_of_unknown_length(result: Any, *_: Any) -> Any:
    """Only oneDNN knows how much it keeps for backward. Torch's fake kernel says nothing at all."""
    if not torch.is_grad_enabled() or (shape_env := result[3].fake_mode.shape_env) is None:
        return result
    return *result[:3], result[3].new_empty(unknown_size(shape_env))


def _statistics_in_their_dtype(result: Any, _op: Any, *args: Any) -> Any:
    """The new running statistics keep the old ones' dtype. The fake kernel leaves them in float32."""
    return *result[:3], result[3].to(args[3].dtype), result[4].to(args[4].dtype)


def _norm_in_float32(result: Any, _op: Any, _v: Any, g: Any, *_: Any) -> Any:
    """The fake kernel widens it for bfloat16 alone."""
    return (result[0], result[1].float()) if g.dtype == torch.float16 else result


def _mask_of_an_empty_dropout(result: Any, _op: Any, x: Any, *_: Any) -> Any:
    """The CPU kernel's short cut forgets that a mask is boolean."""
    is_empty = any(isinstance(size, int) and size == 0 for size in x.shape)
    return (result[0], result[1].to(x.dtype)) if is_empty and x.device.type == "cpu" else result


def _bags_on_the_fast_path(result: Any, op: Any, *args: Any) -> Any:
    """On it, the CPU kernel doesn't map indices to bags. The fake one doesn't know that bfloat16 takes it too."""
    defaults = [argument.default_value for argument in op._schema.arguments]
    weight, _, _, _, mode, _, scales, _, padding = *args, *defaults[len(args) :]
    is_dense = weight.stride(1) == 1 and (scales is None or scales.stride(0) == 1)
    is_fast = weight.dtype == torch.bfloat16 and mode == _SUM and padding < 0 and is_dense
    return (result[0], result[1].new_empty(0), *result[2:]) if is_fast and weight.device.type == "cpu" else result


def _one_loss_without_a_batch(result: Any, _op: Any, x: Any, *_: Any) -> Any:
    """The fake kernel keeps the batch dimension that it adds to a single sample."""
    return (result[0].new_empty(()), result[1]) if x.dim() < 2 and result[0].dim() else result


def _packed_rows(_result: Any, _op: Any, x: Any, *_: Any) -> Any:
    """The fake kernel takes the number of steps for that of rows, and gives the batch sizes the data's dtype."""
    rows, steps = (unknown_size(x.fake_mode.shape_env) for _ in range(2))
    return x.new_empty(rows, *x.shape[2:]), torch.empty(steps, dtype=torch.int64, device="cpu")


def _dtype_of_a_real_run(result: Any, op: Any, *args: Any) -> Any:
    """On operands of different dtypes. A run on one element of each tells."""
    if len({x.dtype for x in args if isinstance(x, torch.Tensor)}) < 2:
        return result
    with _disable_current_modes(), torch.random.fork_rng(devices=[]), torch.no_grad():
        small = [torch.ones((1,) * x.dim(), dtype=x.dtype) if isinstance(x, torch.Tensor) else x for x in args]
        dtype = op(*small).dtype
    return result.to(dtype)


ARGUMENT_FIXES: dict[Any, Callable[..., tuple[Any, ...]]] = {
    aten.convolution_backward.default: _with_true_bias_size,
    aten.native_group_norm_backward.default: _with_contiguous_operands,
    aten.squeeze.dim: _with_a_known_rank,
    aten.squeeze.dims: _with_a_known_rank,
    aten.unique_consecutive.default: _with_dim_from_the_front,
}
# Each takes the fake result, the operator and its arguments.
RESULT_FIXES: dict[Any, Callable[..., Any]] = {
    aten.mkldnn_rnn_layer.default: _workspace_of_unknown_length,
    aten._native_batch_norm_legit_functional.default: _statistics_in_their_dtype,
    aten._weight_norm_interface.default: _norm_in_float32,
    aten.native_dropout.default: _mask_of_an_empty_dropout,
    aten._embedding_bag.default: _bags_on_the_fast_path,
    aten._embedding_bag_forward_only.default: _bags_on_the_fast_path,
    aten.multilabel_margin_loss_forward.default: _one_loss_without_a_batch,
    aten._pack_padded_sequence.default: _packed_rows,
    aten.huber_loss.default: _dtype_of_a_real_run,
    aten.soft_margin_loss.default: _dtype_of_a_real_run,
    aten.normal.Tensor_Tensor: _dtype_of_a_real_run,
    aten.threshold_backward.default: _dtype_of_a_real_run,
}
