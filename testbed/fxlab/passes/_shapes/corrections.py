"""A dispatch mode that gives fake results the layouts that eager kernels give."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.passes._shapes.layouts import Layout, symbolic_strides
from fxlab.passes._shapes.slots import expression_of
from fxlab.passes._shapes.stride_rules import Call, rule_for

aten = torch.ops.aten


class EagerLayouts(TorchDispatchMode):
    """Sits above the fake mode, so it sees the operators that composite functions and leaf modules are made of."""

    supports_higher_order_operators = True

    def __init__(self, fake_mode: FakeTensorMode) -> None:
        super().__init__()
        self._fake_mode = fake_mode

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wraps every call in a costly guard against being compiled

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.prim.device.default and type(args[0]) is FakeTensor:
            return args[0].fake_device
        if func is torch.ops.higher_order.cond:
            return self._cond(*args)
        if func is aten.convolution_backward.default:
            args = _with_true_bias_size(*args)
        result = func(*args, **kwargs)
        rule = rule_for(func)
        if rule is None:
            return result
        if isinstance(result, (tuple, list)):
            return type(result)(_corrected(rule, Call(func, args, kwargs, each, i)) for i, each in enumerate(result))
        return _corrected(rule, Call(func, args, kwargs, result, 0))

    def _cond(self, predicate: Any, on_true: Any, on_false: Any, operands: Any) -> Any:
        with self:
            if isinstance(predicate, (bool, int)):
                return (on_true if predicate else on_false)(*operands)
            results = on_true(*operands), on_false(*operands)
        likely = results[isinstance(predicate, torch.SymBool) and predicate.node.hint is False]
        if _outline(results[0]) == _outline(results[1]):
            return pytree.tree_map_only(torch.Tensor, _new_like, likely)
        return torch.ops.higher_order.cond(predicate, lambda *_: results[0], lambda *_: results[1], operands)


def _outline(results: Any) -> list[Any]:
    return [
        (leaf.dtype, *map(expression_of, leaf.shape)) if isinstance(leaf, torch.Tensor) else repr(leaf)
        for leaf in pytree.tree_leaves(results)
    ]


def _new_like(tensor: torch.Tensor, strides: Any = None) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, strides or tensor.stride(), dtype=tensor.dtype, device=tensor.device)


def _with_true_bias_size(grad: Any, data: Any, weight: Any, _bias_sizes: Any, *rest: Any) -> tuple[Any, ...]:
    """Eager ignores `bias_sizes`: the bias gradient has one element for each output channel."""
    return grad, data, weight, [grad.shape[1]], *rest


def _corrected(rule: Any, call: Call) -> Any:
    result = call.result
    if type(result) is not FakeTensor or result.layout is not torch.strided or result.dim() < 2:
        return result
    wanted = rule(call)
    if wanted is None or wanted == Layout.of(result):
        return result
    return _new_like(result, symbolic_strides(result.shape, wanted))
