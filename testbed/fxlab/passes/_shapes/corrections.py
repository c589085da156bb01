"""Modes that give fake results the layouts that eager kernels give."""

from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, UnsupportedOperatorException
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.passes._shapes import packed_sequences
from fxlab.passes._shapes.answers import Answers
from fxlab.passes._shapes.children import CONTROL_FLOW
from fxlab.passes._shapes.effects import name_of
from fxlab.passes._shapes.fake_faults import ARGUMENT_FIXES, RESULT_FIXES
from fxlab.passes._shapes.layouts import Layout, symbolic_strides
from fxlab.passes._shapes.stride_rules import COMPOSITE_RULES, OperatorCall, Rule, kernel_rule
from fxlab.passes._shapes.trees import instances, map_instances


class KernelLayouts(TorchDispatchMode):
    """Sits above the fake mode, so it sees the operators that composite functions and leaf modules are made of."""

    supports_higher_order_operators = True

    def __init__(self, answers: Answers) -> None:
        super().__init__()
        self._answers = answers

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wraps every call in a costly guard against being compiled

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.prim.device.default and type(args[0]) is FakeTensor:
            return args[0].fake_device
        if isinstance(func, torch._ops.HigherOrderOperator) and func.name() in CONTROL_FLOW:  # inside a leaf
            return func(*[self._within(each) if callable(each) else each for each in args], **kwargs)
        return self._answers.kernel(func, args, kwargs, lambda: self._dispatched(func, args, kwargs))

    def _dispatched(self, func: Any, args: Any, kwargs: Any) -> Any:
        if not isinstance(func, torch._ops.OpOverload):
            return func(*args, **kwargs)
        mended = mend_arguments(*args) if (mend_arguments := ARGUMENT_FIXES.get(func)) else args
        try:
            result = func(*mended, **kwargs)
        except RuntimeError as error:
            takes_no_symbols = isinstance(error, UnsupportedOperatorException) or "not support symbolic" in str(error)
            if not takes_no_symbols or func.namespace != "aten" or any(x.alias_info for x in func._schema.arguments):
                raise
            result = func(*map_instances((torch.Tensor, torch.SymInt), _at_its_example, mended), **kwargs)
        if mend_result := RESULT_FIXES.get(func):
            result = mend_result(result, func, *args)
        rule = kernel_rule(func)
        return (
            result
            if rule is None
            else _corrected(rule, OperatorCall(func.overloadpacket.__name__, args, kwargs, result))
        )

    def _within(self, body: Any) -> Any:
        def run(*operands: Any) -> Any:
            with self:
                return body(*operands)

        return run


class NeedsHistory(BaseException):
    """Not an Exception, so that nothing between the call that asks for gradients and the retry catches it."""


class CompositeLayouts(TorchFunctionMode):
    def __init__(self, *, has_history: bool) -> None:
        super().__init__()
        self._has_history = has_history  # whether autograd has seen every call so far

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._has_history and func in (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward):
            raise NeedsHistory
        name = name_of(func)
        if name == "dropout":
            with no_python_dispatcher():  # its Python twin copies the input where eager returns it
                return func(*args, **kwargs or {})
        if (emulated := packed_sequences.emulate(name, args)) is not None:
            return emulated
        result = func(*args, **kwargs or {})
        rule = COMPOSITE_RULES.get(name)
        # A composite function may hand back its operand. A kernel that seems to, in its fake form, really copies.
        if rule is None or any(result is each for each in args):
            return result
        return _corrected(rule, OperatorCall(name, args, kwargs or {}, result))


def _at_its_example(value: Any) -> Any:
    """For a kernel that takes no symbols. Each size gets a guard."""
    if isinstance(value, torch.SymInt):
        return int(value)
    if not value._has_symbolic_sizes_strides:
        return value
    return value.new_empty_strided([*map(int, value.shape)], [*map(int, value.stride())])


def _guard_degenerate_sizes(call: OperatorCall, wanted: Layout) -> None:
    """A dimension of size 1 has no say in an order, so one chosen at the example holds only while the same ones do."""
    for tensor in instances(torch.Tensor, call.args):
        for size in tensor.shape:
            if type(size) is not int and (example := size.node.hint) is not None:
                if example < 2:
                    bool(size == example)
                elif not wanted.is_contiguous():
                    bool(size > 1)


def _corrected(rule: Rule, call: OperatorCall) -> Any:
    result = call.result
    if isinstance(result, (tuple, list)):
        return type(result)([_corrected(rule, call._replace(result=each, position=i)) for i, each in enumerate(result)])
    if type(result) is not FakeTensor or result.dim() < 2:
        return result
    if any(isinstance(each, torch.Tensor) and each.layout is not torch.strided for each in (result, *call.args)):
        return result
    wanted = rule(call)
    if wanted is not None and result._has_symbolic_sizes_strides:
        _guard_degenerate_sizes(call, wanted)
    if wanted is None or wanted == Layout.of(result):
        return result
    corrected = result.new_empty_strided(result.shape, symbolic_strides(result.shape, wanted))
    return corrected.copy_(result) if result.requires_grad else corrected
