"""The operators whose fake strides can differ from eager's, each with the rule that its eager kernel follows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from fxlab.passes._shapes.layouts import (
    NUMBER,
    Layout,
    channels_last,
    elementwise_layout,
    example_size,
    indexed_layout,
    row_major,
)


class OperatorCall(NamedTuple):
    name: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    result: Any
    position: int = 0  # of `result`, if the call has several

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(example_size, self.result.shape))

    @property
    def input(self) -> torch.Tensor:
        return self.args[0] if self.args else next(iter(self.kwargs.values()))


Rule = Callable[[OperatorCall], Layout | None]  # None keeps the fake strides


def _contiguous(call: OperatorCall) -> Layout:
    return Layout.dense(call.sizes, row_major(call.result.dim()))


def _like_input(call: OperatorCall) -> Layout | None:
    """As `empty_like` lays it out."""
    if call.kwargs.get("memory_format") not in (None, torch.preserve_format):
        return None
    layout = Layout.of(call.input)
    return layout.copied() if layout.sizes == call.sizes else None


def _scatter(call: OperatorCall) -> Layout | None:
    """The input's own strides are kept, gaps included, unless its elements overlap."""
    layout = Layout.of(call.input)
    return layout.copied() if any(size > 1 and not stride for size, stride in zip(*layout)) else None


def _suggested(call: OperatorCall) -> Layout | None:
    """Channels-last if the input looks so, and otherwise contiguous."""
    layout = Layout.of(call.input)
    return Layout.dense(call.sizes, layout.suggested_order()) if len(layout.sizes) == call.result.dim() else None


def _elementwise(call: OperatorCall) -> Layout | None:
    if torch._C._should_allow_numbers_as_tensors(call.name):
        operands = call.args[:2]
    else:
        operands = [operand for operand in call.args if isinstance(operand, torch.Tensor)]
    tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
    if not tensors:
        return None
    common = call.result.dtype
    if common is torch.bool or tensors[0].is_complex():
        common = functools.reduce(torch.promote_types, [tensor.dtype for tensor in tensors if tensor.dim()] or [common])

    def layout(position: int, operand: Any) -> Layout:
        if not isinstance(operand, torch.Tensor):
            return NUMBER
        # An operand of another dtype is first cast into a packed copy: on the CPU, and by `where` on any device.
        is_cast = operand.dtype != common and (position > 0 if call.name == "where" else _is_on_cpu(call))
        return Layout.of(operand).copied() if is_cast else Layout.of(operand)

    return elementwise_layout(call.sizes, [layout(*pair) for pair in enumerate(operands)])


def _walking(*positions: int) -> Rule:
    """For a kernel that walks its operands in another order than it takes them."""
    return lambda call: _elementwise(call._replace(args=[call.args[position] for position in positions]))


def _backward(rule: Rule) -> Rule:
    """The input's gradient follows the input, which comes second. Those of the weights are contiguous."""
    return lambda call: _contiguous(call) if call.position else rule(call._replace(args=call.args[1:]))


def _uncast(call: OperatorCall) -> Layout:
    return elementwise_layout(call.sizes, [Layout.of(operand) for operand in call.args])


def _dropout_backward(call: OperatorCall) -> Layout | None:
    """The gradient is multiplied by the mask in its own dtype, and only then scaled."""
    return _elementwise(call._replace(result=call.result.new_empty(call.result.shape, dtype=call.input.dtype)))


def _angle(call: OperatorCall) -> Layout | None:
    return _contiguous(call) if call.input.is_complex() else _elementwise(call)


def _ldexp(call: OperatorCall) -> Layout | None:
    base, exponent = call.args
    if base.is_floating_point() and not exponent.is_floating_point():
        return _like_input(call) or _uncast(call)
    # Otherwise it is a product with `2 ** exponent`, which is contiguous where the 2 is a number and not a tensor.
    is_number = base.dtype is torch.float32 or not (base.is_floating_point() or base.is_complex())
    power = exponent.new_empty(exponent.shape) if is_number else torch.empty_like(exponent)
    return _elementwise(call._replace(name="mul", args=[base, power]))


def _unique_slices(dim_position: int) -> Rule:
    """The slices are stacked, and their dimension is then moved back to its place."""

    def rule(call: OperatorCall) -> Layout | None:
        if call.position or len(call.args) <= dim_position or call.args[dim_position] is None:
            return None
        dim = call.args[dim_position] % call.result.dim()
        return Layout.dense(call.sizes, (*(each for each in row_major(call.result.dim()) if each != dim), dim))

    return rule


def _interpolated(call: OperatorCall) -> Layout | None:
    return None if "area" in (*call.args[3:4], call.kwargs.get("mode")) else _suggested(call)


def _sequence_first(batch_first_position: int) -> Rule:
    """The GPU's libraries always write a step at a time, and with `batch_first` the output is then transposed."""

    def rule(call: OperatorCall) -> Layout | None:
        is_transposed = call.position == 0 and call.result.dim() == 3 and call.args[batch_first_position]
        return Layout.dense(call.sizes, (2, 0, 1)) if is_transposed else None

    return rule


def _batch_norm(call: OperatorCall) -> Layout | None:
    layout = Layout.of(call.input)
    if layout.is_contiguous():
        return _contiguous(call)
    order = channels_last(len(layout.sizes))
    return Layout.dense(call.sizes, order) if order and layout.is_channels_last() else _suggested(call)


def _roll(call: OperatorCall) -> Layout | None:
    """Each rolled dimension is a `cat` of two slices, which is channels-last only if both are."""
    layout = Layout.of(call.input)
    shifts, dims = call.args[1], call.args[2] if len(call.args) > 2 else ()
    if not dims or 0 in layout.sizes:
        return _contiguous(call)
    for shift, dim in zip(shifts, dims):
        cut = example_size(shift) % layout.sizes[dim]
        orders = {layout.resized(dim, size).suggested_order() for size in (cut, layout.sizes[dim] - cut)}
        layout = Layout.dense(layout.sizes, orders.pop() if len(orders) == 1 else row_major(len(layout.sizes)))
    return layout


def _cat(call: OperatorCall) -> Layout | None:
    """Channels-last if every operand is. The fake kernel can't tell that where a size depends on data."""
    if call.result.dim() not in (4, 5):
        return None
    orders = {Layout.of(operand).suggested_order() for operand in call.input}
    return Layout.dense(call.sizes, orders.pop()) if orders == {channels_last(call.result.dim())} else None


def _index(call: OperatorCall) -> Layout:
    indices: list[Layout | None] = []
    for index in call.args[1]:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        # A mask becomes one index for each of its dimensions, and those have no say in the order.
        indices += [NUMBER] * index.dim() if is_mask else [None if index is None else Layout.of(index)]
    return indexed_layout(call.sizes, Layout.of(call.input), indices)


def _max_pool1d(call: OperatorCall) -> Layout | None:
    return None if call.result.requires_grad else _contiguous(call)


def _is_on_cpu(call: OperatorCall) -> bool:
    return call.result.fake_device.type == "cpu"


def _on_cpu(rule: Rule) -> Rule:
    return lambda call: rule(call) if _is_on_cpu(call) else None


def by_name(rules: dict[str, Any]) -> dict[str, Any]:
    """One entry for each of the names that a key lists."""
    return {name: rule for names, rule in rules.items() for name in names.split()}


_RESAMPLING = """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
_upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_bicubic2d
upsample_trilinear3d _upsample_bilinear2d_aa _upsample_bicubic2d_aa max_unpool2d channel_shuffle"""

# By ATen name, or name.overload. Any other operator tagged as pointwise follows `_elementwise`.
_KERNEL_RULES = by_name(
    {
        "clone _to_copy index_fill uniform normal_functional native_dropout binary_cross_entropy": _like_input,
        "empty_like zeros_like ones_like full_like rand_like randn_like randint_like": _like_input,
        "select_scatter slice_scatter diagonal_scatter": _scatter,
        "floor_divide elu_backward hardsigmoid_backward hardswish_backward": _elementwise,
        "hardtanh_backward softplus_backward softshrink_backward hardshrink_backward": _elementwise,
        "threshold_backward leaky_relu_backward": _walking(1, 0),
        "rrelu_with_noise_backward": lambda call: _walking(*(2, 0) if call.args[5] else (1, 0))(call),
        "_prelu_kernel_backward": _walking(1, 2, 0),
        "complex polar": _uncast,
        "angle": _angle,
        "native_dropout_backward": _dropout_backward,
        "ldexp": _ldexp,
        "masked_fill pow.Scalar mvlgamma isin normal nll_loss2d_forward rrelu_with_noise": _contiguous,
        "unique_dim unique_dim_consecutive": _unique_slices(1),
        "unique_consecutive": _unique_slices(3),
        "_cudnn_rnn": _sequence_first(10),
        "miopen_rnn": _sequence_first(8),
        "log_sigmoid_backward": _on_cpu(_like_input),
        "_log_softmax_backward_data native_layer_norm_backward glu_backward": _contiguous,
        "mse_loss_backward smooth_l1_loss_backward huber_loss_backward": _contiguous,
        "binary_cross_entropy_backward": _backward(_like_input),
        "native_batch_norm_backward batch_norm_backward native_group_norm_backward": _on_cpu(_backward(_suggested)),
        "reflection_pad2d_backward replication_pad2d_backward": _on_cpu(_backward(_suggested)),
        "reflection_pad3d_backward replication_pad3d_backward": _on_cpu(_backward(_suggested)),
        _RESAMPLING: _suggested,
        "index.Tensor": _index,
        "cat": _cat,
        "log_sigmoid_forward": _on_cpu(_contiguous),
        "reflection_pad2d replication_pad2d reflection_pad3d replication_pad3d": _on_cpu(_suggested),
        "roll": _on_cpu(_roll),
        "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training": _on_cpu(_batch_norm),
        "_native_batch_norm_legit_functional _batch_norm_no_update _batch_norm_with_update": _on_cpu(_batch_norm),
    }
)

# Composite functions that take another route for fake tensors, so that their own kernel is never seen.
COMPOSITE_RULES = by_name(
    {
        "one_hot rrelu rrelu_with_noise": _contiguous,
        "max_pool1d _max_pool1d": _on_cpu(_max_pool1d),
        "interpolate upsample": _interpolated,
        f"upsample_nearest upsample_bilinear {_RESAMPLING}": _suggested,
    }
)


@functools.cache
def kernel_rule(func: Any) -> Rule | None:
    if not isinstance(func, torch._ops.OpOverload) or func.namespace != "aten":
        return None
    if any(result.alias_info is not None for result in func._schema.returns):
        return None
    name = func.overloadpacket.__name__
    default = _elementwise if torch.Tag.pointwise in func.tags else None
    return _KERNEL_RULES.get(f"{name}.{func._overloadname}", _KERNEL_RULES.get(name, default))


def walks_in_order(func: Any) -> bool:
    """Whether this is one pointwise kernel, with nothing of its own about its layout."""
    if kernel_rule(func) is not _elementwise or len(func._schema.returns) != 1:
        return False
    return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CPU")
