"""Which rule a node's target has."""

import functools
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any

import torch
from torch.nn import functional

from fxlab.passes._shapes.direct import assembly, elementwise, layers, tagged, views, windows
from fxlab.passes._shapes.stride_rules import by_name, walks_in_order

Rule = Callable[..., Any]

# These rules take the target first, since they ask it for the result's dtype.
_ELEMENTWISE: dict[str, Rule] = by_name(
    {
        "neg abs exp log log1p expm1 sqrt rsqrt reciprocal sin cos tanh sigmoid erf": elementwise.unary,
        "relu gelu silu softplus leaky_relu elu hardswish hardsigmoid logical_not bitwise_not": elementwise.unary,
        "add mul": elementwise.commutative,
        "sub div truediv floor_divide eq ne lt le gt ge": elementwise.binary,
        "__and__ __or__ bitwise_and bitwise_or logical_and logical_or": elementwise.binary,
        "min max minimum maximum": elementwise.of_two_tensors,
        "hardtanh": elementwise.into_a_copy,
        "pow": elementwise.power,
        "where": elementwise.where,
        "masked_fill": elementwise.masked_fill,
        "add_ sub_ mul_ div_ iadd isub imul itruediv": elementwise.in_place(elementwise.binary),
        "relu_ silu_": elementwise.in_place(elementwise.unary),
    }
)
# The operator, the function in `torch` and the method agree about the arguments that these rules take.
_ANY_SPELLING: dict[str, Rule] = by_name(
    {
        "view": views.view,
        "reshape": views.reshape,
        "flatten": views.flatten,
        "unflatten": views.unflatten,
        "permute": views.permute,
        "transpose": views.transpose,
        "t": views.t,
        "unsqueeze": views.unsqueeze,
        "squeeze": views.squeeze,
        "expand": views.expand,
        "select": views.select,
        "narrow": views.narrow,
        "split split_with_sizes": views.split,
        "chunk": views.chunk,
        "tensor_split": views.tensor_split,
        "unbind": views.unbind,
        "unfold": views.unfold,
        **{f"{rule.__name__}_as": partial(views.shaped_as, rule) for rule in (views.view, views.reshape, views.expand)},
        "detach": views.detach,
        "clone": elementwise.clone,
        "contiguous": elementwise.make_contiguous,
        "to": elementwise.to,
        "type_as": elementwise.type_as,
        "dropout": elementwise.dropout,
        "linear": layers.linear,
        "matmul": layers.matmul,
        "mm": layers.mm,
        "bmm": layers.bmm,
        "addmm": partial(layers.add_product, layers.mm),
        "baddbmm": partial(layers.add_product, layers.bmm),
        "embedding": layers.embedding,
        "layer_norm": layers.layer_norm,
        "native_layer_norm": layers.native_layer_norm,
        "softmax log_softmax _softmax _log_softmax": layers.softmax,
        **{f"conv{axes}d": partial(windows.conv, axes) for axes in (1, 2, 3)},
        "max_pool2d": partial(windows.max_pool, 2),
        "avg_pool2d": partial(windows.avg_pool, 2),
        "avg_pool3d": partial(windows.avg_pool, 3),
        "glu": layers.glu,
        "batch_norm": layers.batch_norm,
        "group_norm": layers.group_norm,
        "rnn_tanh rnn_relu": partial(layers.recurrent, 1),
        "gru": partial(layers.recurrent, 3),
        "lstm": partial(layers.recurrent, 4),
        "scaled_dot_product_attention": layers.attention,
        "new_zeros new_ones new_empty": assembly.new_blank,
        "cat": assembly.cat,
        "stack": assembly.stack,
        "repeat": assembly.repeat,
        "pad": assembly.pad,
        "roll": assembly.roll,
        "index_select": assembly.index_select,
        "gather": assembly.gather,
        "sum": assembly.sum_,
        "mean": assembly.mean,
        "cumsum": assembly.cumsum,
        "numel sym_numel": assembly.numel,
    }
)
# In `torch`, constructors also heed a default device.
FACTORIES: dict[str, Rule] = by_name({"zeros ones empty": assembly.blank, "arange": assembly.arange})
_OPERATORS_ONLY: dict[str, Rule] = FACTORIES | by_name(
    {
        "alias": views.alias,
        "slice": views.slice_,
        "_to_copy": elementwise.copy_to,
        "zeros_like ones_like empty_like": assembly.blank_like,
        "full_like": assembly.full_like,
        "index": assembly.index,
        "constant_pad_nd": assembly.constant_pad,
        "convolution": windows.convolution,
        "max_pool2d_with_indices": partial(windows.max_pool_with_indices, 2),
        "max_pool3d_with_indices": partial(windows.max_pool_with_indices, 3),
        "_adaptive_avg_pool3d": partial(windows.adaptive_avg_pool, 3),
        "grid_sampler grid_sampler_2d": windows.sample_grid,
        "affine_grid_generator": windows.affine_grid,
        "mT": views.last_two_swapped,
        "_adaptive_avg_pool2d": partial(windows.adaptive_avg_pool, 2),
        "upsample_nearest1d upsample_linear1d": partial(windows.upsample, 1),
        "upsample_nearest2d upsample_bilinear2d upsample_bicubic2d": partial(windows.upsample, 2),
        "upsample_nearest3d upsample_trilinear3d": partial(windows.upsample, 3),
        **{f"reflection_pad{axes}d": partial(windows.pad_from_within, axes, reflects=True) for axes in (1, 2)},
        **{f"replication_pad{axes}d": partial(windows.pad_from_within, axes, reflects=False) for axes in (1, 2)},
        "native_batch_norm": layers.native_batch_norm,
        "_native_batch_norm_legit_no_training": layers.batch_norm_no_training,
        "native_group_norm": layers.native_group_norm,
        "_assert_tensor_metadata": assembly.assert_metadata,
    }
)
_SAME_SHAPE = frozenset({"flip", "tril", "triu", "cumprod", "logcumsumexp", "cummax", "cummin", "sort", "argsort"})
_CASTS = {"float": torch.float32, "double": torch.float64, "half": torch.float16, "long": torch.int64}
_BY_TARGET: dict[Any, Rule] = {
    **{name: partial(elementwise.to, dtype=dtype) for name, dtype in _CASTS.items()},
    "size": assembly.size,
    torch.ops.aten.sym_size.int: assembly.size,
    getattr: assembly.attribute,
    operator.getitem: views.subscript,
    functional.dropout: elementwise.dropout,
    functional.layer_norm: layers.layer_norm,
    functional.softmax: layers.softmax,
}
_NATIVE_MODULES = ("torch", "torch._C._nn", "_operator")


def _aten_rule(target: Any, name: str) -> Rule | None:
    return partial(_ELEMENTWISE[name], target) if name in _ELEMENTWISE else _ANY_SPELLING.get(name)


def _rule_of_class(operator: Any, name: str, own: Rule | None) -> Rule | None:
    if operator._schema.is_mutable or torch.Tag.nondeterministic_seeded in operator.tags:
        return own
    if name not in ("sum", "mean") and any(tag.name == "reduction" for tag in operator.tags):
        return partial(tagged.reduction, operator)
    if name in _SAME_SHAPE:
        return partial(tagged.same_shape, operator)
    # Many special functions have no gradient, and the other two kinds have kernels with rules of their own.
    is_usual = walks_in_order(operator) and not name.startswith(("special_", "__", "gelu_"))
    return own or (partial(tagged.pointwise, operator) if is_usual else None)


@functools.lru_cache(maxsize=2048)
def rule_for(target: Any) -> Rule | None:
    if target in _BY_TARGET:
        return _BY_TARGET[target]
    if isinstance(target, torch._ops.OpOverload):
        name = target.overloadpacket.__name__
        if target.namespace != "aten":
            return None
        return _rule_of_class(target, name, _OPERATORS_ONLY.get(name) or _aten_rule(target, name))
    if isinstance(target, str):
        return _aten_rule(target, target) if hasattr(torch.Tensor, target) else None
    if isinstance(target, BuiltinFunctionType) and target.__module__ in _NATIVE_MODULES:
        return _aten_rule(target, target.__name__)
    if target in (functional.relu, functional.silu):
        return partial(_activation, target)
    return None


def _activation(function: Any, x: Any, /, inplace: bool = False) -> Any:
    return (elementwise.in_place(elementwise.unary) if inplace else elementwise.unary)(function, x)
