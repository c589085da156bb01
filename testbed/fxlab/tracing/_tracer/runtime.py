"""The functions that traced graphs call.

Saved traces refer to them by their names in this module, so none may be removed or change its meaning.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.fx.node import has_side_effect
from torch.utils.hooks import BackwardHook

from fxlab.tracing._tracer import _compat
from fxlab.tracing._tracer.choosing import cond  # noqa: F401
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
from fxlab.tracing._tracer.writes import (  # noqa: F401
    entry,
    extend,
    keeps_state,
    refill,
    replace_items,
    replaced,
    store,
    update,
)

MODES: dict[str, Any] = {
    "no_grad": torch.no_grad,
    "enable_grad": torch.enable_grad,
    "set_grad_enabled": torch.set_grad_enabled,
    "inference_mode": torch.inference_mode,
    "autocast": torch.autocast,
    "saved_tensors_hooks": torch.autograd.graph.saved_tensors_hooks,
}


def _for_devices(read: Callable[[str], Any]) -> Callable[[], tuple]:
    return lambda: (read("cpu"), read("cuda"))


# What a program may ask torch about its surroundings, by the name of the function in `torch`.
SETTINGS: dict[str, Callable[[], Any]] = {
    "is_grad_enabled": torch.is_grad_enabled,
    "is_inference_mode_enabled": torch.is_inference_mode_enabled,
    "is_autocast_enabled": _for_devices(torch.is_autocast_enabled),
    "is_autocast_cpu_enabled": lambda: torch.is_autocast_enabled("cpu"),
    "get_autocast_dtype": _for_devices(torch.get_autocast_dtype),
    "get_autocast_cpu_dtype": lambda: torch.get_autocast_dtype("cpu"),
    "get_autocast_gpu_dtype": lambda: torch.get_autocast_dtype("cuda"),
    "get_default_dtype": torch.get_default_dtype,
    "get_default_device": torch.get_default_device,
    "get_float32_matmul_precision": torch.get_float32_matmul_precision,
    "get_num_threads": torch.get_num_threads,
    "are_deterministic_algorithms_enabled": torch.are_deterministic_algorithms_enabled,
    "is_anomaly_enabled": torch.is_anomaly_enabled,
}


def setting(name: str) -> Any:
    return SETTINGS[name]()


@one_node
def power(base: Any, exponent: Any) -> Any:
    """FX prints `operator.pow(-2, n)` as `-2 ** n`, which is another number."""
    return base**exponent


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
