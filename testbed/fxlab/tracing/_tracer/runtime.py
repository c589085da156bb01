"""The functions that traced graphs call."""

import builtins
import functools
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
from torch.fx.node import has_side_effect
from torch.overrides import handle_torch_function, has_torch_function

from fxlab.tracing._tracer.errors import GuardError

Function = TypeVar("Function", bound=Callable[..., Any])

MODES: dict[str, Any] = {
    "no_grad": torch.no_grad,
    "enable_grad": torch.enable_grad,
    "set_grad_enabled": torch.set_grad_enabled,
    "inference_mode": torch.inference_mode,
    "autocast": torch.autocast,
}


def _one_node(function: Function) -> Function:
    """Keeps a call whole when its graph is traced again, as unpickling a GraphModule does."""

    @functools.wraps(function)
    def overridable(*args: Any, **kwargs: Any) -> Any:
        if has_torch_function(args):
            return handle_torch_function(overridable, args, *args, **kwargs)
        return function(*args, **kwargs)

    return overridable  # type: ignore[return-value]


def _same(value: Any, expected: Any) -> bool:
    if value is expected:
        return True
    if isinstance(expected, torch.Tensor):
        return (
            isinstance(value, torch.Tensor)
            and (value.shape, value.dtype) == (expected.shape, expected.dtype)
            and bool(((value == expected) | (value.isnan() & expected.isnan())).all())
        )
    if isinstance(value, torch.Tensor) or isinstance(value, float) != isinstance(expected, float):
        return False
    if isinstance(expected, float) and (expected == 0 or math.isnan(expected)):
        return repr(value) == repr(expected)  # NaN is NaN, and 0.0 is not -0.0
    return bool(value == expected)


@has_side_effect
@_one_node
def guard(value: Any, expected: Any, what: str) -> None:
    """Raises unless `value` is what it was in the example run."""
    if not _same(value, expected):
        raise GuardError(f"{what} was {expected!r} when traced, and is now {value!r}")


@has_side_effect
def guard_raises(what: str, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    """Raises unless the call fails, as it did in the example run."""
    try:
        function(*args, **kwargs)
    except Exception:
        return
    raise GuardError(f"{what} raised when traced, and now doesn't")


@has_side_effect
@_one_node
def check(condition: Any, message: str | None, error: Any = "RuntimeError") -> None:
    """`torch._check`, with arguments that can be written in a graph."""
    error_type = getattr(builtins, error) if isinstance(error, str) else error
    torch._check_with(error_type, condition, None if message is None else lambda: message)  # type: ignore[arg-type]


@_one_node
def describe(value: Any) -> Any:
    """What a program can learn about an argument without the tracer noticing."""
    if isinstance(value, torch.Tensor):
        return "a tensor"
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    if isinstance(value, (tuple, list)):
        return f"a sequence of {len(value)}"
    return "left out" if value is ... else f"of type {value.__class__.__name__}"


@_one_node
def length(values: Any) -> int:
    return len(values)


@_one_node
def truth(value: Any) -> bool:
    return bool(value)


@_one_node
def power(base: Any, exponent: Any) -> Any:
    """FX prints `operator.pow(-2, n)` as `-2 ** n`, which is another number."""
    return base**exponent


@_one_node
def cond(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Any) -> Any:
    """`torch.cond`, without its call to the compiler."""
    if torch.compiler.is_compiling():
        return torch.cond(predicate, if_true, if_false, operands)
    return (if_true if predicate else if_false)(*operands)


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
@_one_node
def refill(container: Any, contents: Any) -> None:
    """Repeats the program's changes to a list or dict that it was given."""
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


@has_side_effect
def store(attributes: dict[str, Any], name: str, value: torch.Tensor) -> None:
    """`module.name = value`. A graph can't name its own module, so it passes the module's buffer table."""
    attributes[name] = value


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
