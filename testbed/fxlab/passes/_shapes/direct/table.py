"""Which rule a node's target has."""

import functools
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType
from typing import Any

import torch
from torch.nn import functional

from fxlab.passes._shapes.direct import assembly, elementwise, layers, views
from fxlab.passes._shapes.stride_rules import by_name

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
        "addmm": layers.addmm,
        "embedding": layers.embedding,
        "layer_norm": layers.layer_norm,
        "native_layer_norm": layers.native_layer_norm,
        "softmax log_softmax _softmax _log_softmax": layers.softmax,
        "conv1d": partial(layers.convolution, 1),
        "conv2d": partial(layers.convolution, 2),
        "max_pool2d": layers.max_pool2d,
        "batch_norm": layers.batch_norm,
        "group_norm": layers.group_norm,
        "scaled_dot_product_attention": layers.attention,
        "new_zeros new_ones new_empty": assembly.new_blank,
        "cat": assembly.cat,
        "stack": assembly.stack,
        "repeat": assembly.repeat,
        "pad": assembly.pad,
        "roll": assembly.roll,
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
        "_assert_tensor_metadata": assembly.assert_metadata,
    }
)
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


@functools.lru_cache(maxsize=2048)
def rule_for(target: Any) -> Rule | None:
    if target in _BY_TARGET:
        return _BY_TARGET[target]
    if isinstance(target, torch._ops.OpOverload):
        name = target.overloadpacket.__name__
        return (_OPERATORS_ONLY.get(name) or _aten_rule(target, name)) if target.namespace == "aten" else None
    if isinstance(target, str):
        return _aten_rule(target, target) if hasattr(torch.Tensor, target) else None
    if isinstance(target, BuiltinFunctionType) and target.__module__ in _NATIVE_MODULES:
        return _aten_rule(target, target.__name__)
    if target in (functional.relu, functional.silu):
        return partial(_activation, target)
    return None


def _activation(function: Any, x: Any, /, inplace: bool = False) -> Any:
    return (elementwise.in_place(elementwise.unary) if inplace else elementwise.unary)(function, x)
