"""Names for the functions that nodes call. Many of torch's don't say where they can be found."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from fxlab.tracing._tracer import _compat

# Public ones first: a saved trace names a function by the first that holds it.
_NAMESPACES = (
    *("", "Tensor", "nn.functional", "nn.init", "linalg", "fft", "special", "sparse", "nested", "autograd"),
    *("functional", "_C.TensorBase", "_C._VariableFunctions", "_C._nn", "_C._linalg", "_C._fft", "_C._special"),
)


def callable_in_graph(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """FX refers to torch's functions by their printed name. This wraps one that the name doesn't lead back to."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__wrapped__ = function  # type: ignore[attr-defined]
    return wrapper


def is_wrapper(target: Any) -> bool:
    return getattr(target, "__module__", None) == __name__


def is_printable(function: Callable[..., Any]) -> bool:
    try:
        package, _, path = _compat.qualified_name(function).partition(".")
        return package != "torch" or operator.attrgetter(path)(torch) is function
    except (AttributeError, RuntimeError):
        return False


def name_of(function: Any) -> str | None:
    """The path from `torch` to one of its functions or operators."""
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return f"ops.{function}"
    if isinstance(function, torch._ops.HigherOrderOperator):
        return f"ops.higher_order.{function.name()}"
    return _names().get(id(function), (None,))[0] if callable(function) else None


@functools.cache
def _names() -> dict[int, tuple[str, Any]]:
    """Each entry holds its function, so that the id stays unique."""
    names: dict[int, tuple[str, Any]] = {}
    for path in _NAMESPACES:
        namespace = operator.attrgetter(path)(torch) if path else torch
        for name in vars(namespace) if path != "_C._VariableFunctions" else dir(namespace):
            if callable(function := getattr(namespace, name, None)):
                names.setdefault(id(function), (f"{path}.{name}".lstrip("."), function))
    return names
