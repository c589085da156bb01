"""Modes that give fake results the layouts that eager kernels give."""

from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.passes._shapes.effects import name_of
from fxlab.passes._shapes.fake_faults import ARGUMENT_FIXES, RESULT_FIXES
from fxlab.passes._shapes.layouts import Layout, symbolic_strides
from fxlab.passes._shapes.metadata import expression_of
from fxlab.passes._shapes.stride_rules import COMPOSITE_RULES, Call, Rule, kernel_rule


class KernelLayouts(TorchDispatchMode):
    """Sits above the fake mode, so it sees the operators that composite functions and leaf modules are made of."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wraps every call in a costly guard against being compiled

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.prim.device.default and type(args[0]) is FakeTensor:
            return args[0].fake_device
        if func is torch.ops.higher_order.cond:
            return self._cond(*args)
        if mend_arguments := ARGUMENT_FIXES.get(func):
            args = mend_arguments(*args)
        result = func(*args, **kwargs)
        if mend_result := RESULT_FIXES.get(func):
            result = mend_result(result, func, *args)
        rule = kernel_rule(func)
        return result if rule is None else _corrected(rule, Call(func.overloadpacket.__name__, args, kwargs, result))

    def _cond(self, predicate: Any, on_true: Any, on_false: Any, operands: Any) -> Any:
        with self:
            if isinstance(predicate, (bool, int)):
                return (on_true if predicate else on_false)(*operands)
            results = on_true(*operands), on_false(*operands)
        likely = results[isinstance(predicate, torch.SymBool) and predicate.node.hint is False]
        if _outline(results[0]) == _outline(results[1]):
            return pytree.tree_map_only(torch.Tensor, _new_like, likely)
        return torch.ops.higher_order.cond(predicate, lambda *_: results[0], lambda *_: results[1], operands)


class CompositeLayouts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = name_of(func)
        if name == "dropout":
            with no_python_dispatcher():  # its Python twin copies the input where eager returns it
                return func(*args, **kwargs or {})
        result = func(*args, **kwargs or {})
        rule = COMPOSITE_RULES.get(name)
        # A composite function may hand back its operand. A kernel that seems to, in its fake form, really copies.
        if rule is None or any(result is each for each in args):
            return result
        return _corrected(rule, Call(name, args, kwargs or {}, result))


def _outline(results: Any) -> list[Any]:
    return [
        (leaf.dtype, *map(expression_of, leaf.shape)) if isinstance(leaf, torch.Tensor) else repr(leaf)
        for leaf in pytree.tree_leaves(results)
    ]


def _new_like(tensor: torch.Tensor, strides: Any = None) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, strides or tensor.stride(), dtype=tensor.dtype, device=tensor.device)


def _corrected(rule: Rule, call: Call) -> Any:
    result = call.result
    if isinstance(result, (tuple, list)):
        return type(result)([_corrected(rule, call._replace(result=each, position=i)) for i, each in enumerate(result)])
    if type(result) is not FakeTensor or result.dim() < 2:
        return result
    if any(isinstance(each, torch.Tensor) and each.layout is not torch.strided for each in (result, *call.args)):
        return result
    wanted = rule(call)
    if wanted is None or wanted == Layout.of(result):
        return result
    corrected = _new_like(result, symbolic_strides(result.shape, wanted))
    return corrected.copy_(result) if result.requires_grad else corrected
