"""The functions that traced graphs call.

Saved traces refer to them by their names in this module, so none may be removed or change its meaning.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.fx.node import has_side_effect
from torch.utils import _pytree as pytree
from torch.utils.hooks import BackwardHook

from fxlab.tracing._tracer import _compat, holders
from fxlab.tracing._tracer.errors import TraceError
from fxlab.tracing._tracer.guards import (  # noqa: F401
    allclose,
    check,
    contains,
    describe,
    describe_unordered,
    equal,
    form,
    form_with,
    guard,
    guard_distinct,
    guard_item,
    guard_raises,
    is_unknown,
    length,
    one_node,
    truth,
)

MODES: dict[str, Any] = {
    "no_grad": torch.no_grad,
    "enable_grad": torch.enable_grad,
    "set_grad_enabled": torch.set_grad_enabled,
    "inference_mode": torch.inference_mode,
    "autocast": torch.autocast,
    "saved_tensors_hooks": torch.autograd.graph.saved_tensors_hooks,
}


@one_node
def power(base: Any, exponent: Any) -> Any:
    """FX prints `operator.pow(-2, n)` as `-2 ** n`, which is another number."""
    return base**exponent


@one_node
def cond(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Any) -> Any:
    """`torch.cond`, without its call to the compiler."""
    if not torch.compiler.is_compiling() and not is_unknown(predicate):
        return (if_true if predicate else if_false)(*operands)
    tensors = tuple(operand for operand in operands if isinstance(operand, torch.Tensor))
    branches = _on_tensors(if_true, operands), _on_tensors(if_false, operands)
    return (torch.cond if torch.compiler.is_compiling() else _cond_operator)(predicate, *branches, tensors)


def _on_tensors(branch: Callable[..., Any], operands: Any) -> Callable[..., Any]:
    """torch passes a branch only tensors, so it closes over sizes, numbers and inner branches."""
    others = {index: operand for index, operand in enumerate(operands) if not isinstance(operand, torch.Tensor)}

    def run(*tensors: torch.Tensor) -> Any:
        arguments: list[Any] = list(tensors)
        for index, operand in others.items():
            arguments.insert(index, operand)
        return branch(*arguments)

    return run


def _cond_operator(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], tensors: Any) -> Any:
    """The operator behind `torch.cond`, whose branches return a flat tuple."""
    structures = []

    def run(branch: Callable[..., Any], *operands: torch.Tensor) -> tuple[Any, ...]:
        results, structure = pytree.tree_flatten(branch(*operands))
        structures.append(structure)
        return tuple(results)

    results = torch.ops.higher_order.cond(predicate, partial(run, if_true), partial(run, if_false), tensors)
    return pytree.tree_unflatten(results, structures[0])


@one_node
def grouped_mm(rows: torch.Tensor, weights: torch.Tensor, offs: torch.Tensor, **options: Any) -> torch.Tensor:
    """Multiplies each group of rows by its own matrix. Without data, torch's operator takes only bfloat16."""
    if not is_unknown(rows):
        return torch._grouped_mm(rows, weights, offs=offs, **options)
    groups = (torch.arange(rows.size(0), device=rows.device)[:, None] >= offs).sum(1, keepdim=True)
    result = rows.new_zeros(rows.size(0), weights.size(2))
    with torch.autocast(rows.device.type, enabled=False):
        for group, weight in enumerate(weights.unbind()):
            result = torch.where(groups == group, rows @ weight, result)
    return result


def rebuild(make: Callable[..., Any], args: Any, state: Any, items: Any, pairs: Any) -> Any:
    """An object from the parts that its `__reduce_ex__` gave."""
    result = make(*args)
    if state is not None and hasattr(result, "__setstate__"):
        result.__setstate__(state)
    elif state is not None:
        for fields in state if isinstance(state, tuple) else (state,):
            for name, value in (fields or {}).items():
                object.__setattr__(result, name, value)
    for item in items:
        result.append(item)
    for key, value in pairs:
        result[key] = value
    return result


@has_side_effect
@one_node
def refill(container: Any, contents: Any) -> None:
    """Repeats the program's changes to a list or dict. Only traces saved without a version call it."""
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


def entry(holder: Any, key: Any) -> Any:
    """Reads state. A constant folder would take `getattr` or `getitem` of the graph's attribute for a constant."""
    return holder[key] if isinstance(holder, (dict, tuple, *holders.SEQUENCES)) else getattr(holder, key)


@has_side_effect
def keeps_state(what: str) -> None:
    if torch.compiler.is_exporting():
        raise TraceError(f"The trace keeps state in {what}, and an exported program can't. Make it an argument")


def _may_write(holder: Any, is_argument: bool) -> bool:
    """A run on fake tensors mustn't leave them in real state. Export gives the graph copies of its arguments."""
    if torch.compiler.is_dynamo_compiling():
        return True
    if torch.compiler.is_exporting():
        return is_argument
    return not _compat.in_fake_mode() or any(map(_compat.is_fake, holders.entries(holder).values()))


@has_side_effect
def update(holder: Any, changes: Any, is_argument: bool = False) -> None:
    """Sets a holder's entries, given as pairs of key and value."""
    if _may_write(holder, is_argument):
        for key, value in changes:
            holders.put(holder, key, value)


@has_side_effect
def replace_items(sequence: Any, items: Any, is_argument: bool = False) -> None:
    if _may_write(sequence, is_argument):
        sequence.clear()
        sequence.extend(items)


@has_side_effect
def extend(sequence: Any, items: Any) -> None:
    if _may_write(sequence, is_argument=False):
        sequence.extend(items)


@has_side_effect
def store(attributes: dict[str, Any], name: str, value: torch.Tensor) -> None:
    """`module.name = value`. A graph can't name its own module, so it passes the module's buffer table."""
    if not torch.compiler.is_exporting():
        attributes[name] = value
        return
    # An exported program can only write into a buffer. `replaced` keeps the old value for those who read it.
    old = attributes.get(name)
    if old is None or (old.shape, old.dtype) != (value.shape, value.dtype):
        raise TraceError(f"The trace gives {name!r} another shape or dtype, which an exported program can't do")
    old.copy_(value.detach())


@one_node
def replaced(tensor: torch.Tensor) -> torch.Tensor:
    """An attribute's tensor that `store` is going to replace."""
    return tensor.clone() if torch.compiler.is_exporting() else tensor


@has_side_effect
def call_script(script: Callable[..., Any], state: Any, args: Any, kwargs: Any) -> Any:
    """`state` is there to tell graph passes which tensors the call may read and write."""
    return script(*args, **kwargs)


def outline(value: Any) -> Any:
    """The containers, strings and Nones in a value, as text."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {outline(item)}' for key, item in value.items())}}}"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(outline(item) for item in value)}]"
    return repr(value) if value is None or isinstance(value, str) else describe(value)


def open_backward_hooks(hooked: Any) -> BackwardHook:
    full_hooks, _, pre_hooks = hooked.hooks()
    return BackwardHook(hooked.module, full_hooks, pre_hooks)


@has_side_effect
def set_backward_hooks(hook: BackwardHook, method: str, tensors: tuple) -> tuple:
    """A module's inputs or outputs, such that their gradients pass through its full backward hooks."""
    return getattr(hook, method)(tensors) if hook.user_hooks or hook.user_pre_hooks else tensors


@has_side_effect
def set_operator_hooks(hooked: Any, result: torch.Tensor) -> None:
    if result.grad_fn is not None:
        for hook in hooked.hooks()[1]:
            result.grad_fn.register_hook(torch.nn.modules.module._WrappedHook(hook, hooked.module))


@has_side_effect
@one_node
def register_hook(tensor: torch.Tensor, hook: Callable[..., Any]) -> Any:
    """As a method call, it would count as dead code."""
    return tensor.register_hook(hook)


@has_side_effect
def remove_hook(handle: Any) -> None:
    handle.remove()


def outplace(method: str, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """The result of an in-place method that has no out-of-place twin."""
    result = tensor.clone()
    getattr(result, method)(*args, **kwargs)
    return result


def as_subclass(tensor: torch.Tensor, subclass: type) -> torch.Tensor:
    return tensor.as_subclass(subclass)


def make_subclass(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.Tensor._make_subclass(*args, **kwargs)


class OpenModes:
    """The `with` blocks that a running graph is inside. An exception leaves them, as it does in eager."""

    def __init__(self) -> None:
        self.blocks: list[ExitStack] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: Any, *_: Any) -> None:
        while error_type is not None and self.blocks:
            self.blocks.pop().close()


def open_modes() -> OpenModes:
    return OpenModes()


@has_side_effect
def enter_mode(modes: OpenModes, name: str, *args: Any) -> ExitStack:
    block = ExitStack()
    if torch.compiler.is_dynamo_compiling():
        _compat.enter_under_dynamo(block, name, args)
    else:
        block.enter_context(MODES[name](*args))
    modes.blocks.append(block)
    return block


@has_side_effect
def exit_mode(block: ExitStack) -> None:
    block.close()


def unwind_modes_on_error(body: list[str]) -> list[str]:
    """An FX code transformer: puts everything after `modes = open_modes()` under `with modes:`."""
    lines = "".join(body).splitlines(keepends=True)
    for index, line in enumerate(lines, start=1):
        name, _, call = line.partition(" = ")
        if call.rstrip().endswith("open_modes()"):
            return [*lines[:index], f"with {name}:\n", *(f"    {rest}" for rest in lines[index:])]
    return body
