"""What to call a pass or a capture step in reports."""

import inspect
from functools import partial
from typing import Any

# Frameworks keep a pass's name in one of these.
NAME_ATTRIBUTES = ("pass_name", "name")
_WRAPPER_NAMES = frozenset(("wrapper", "wrapped", "wrapped_fn", "_wrapper", "inner", "decorated"))
_ENTRY_POINTS = frozenset(("__call__", "call", "apply", "run", "transform"))


def name_of(fn: Any) -> str:
    """Its own name where it has one, and otherwise its class's."""
    if isinstance(fn, str):
        return fn
    stated = (getattr(fn, attribute, None) for attribute in NAME_ATTRIBUTES)
    if name := next((name for name in stated if isinstance(name, str) and name), None):
        return name
    if (inner := wrapped_by(fn)) is not None:
        return name_of(inner)
    name = getattr(fn, "__name__", type(fn).__name__)
    if name == "<lambda>" and inspect.isfunction(fn):
        return next((variable for variable, value in fn.__globals__.items() if value is fn), name)
    return str(name)


def wrapped_by(fn: Any) -> Any:
    if isinstance(fn, partial):
        return fn.func
    if inspect.ismethod(fn) and fn.__name__ in _ENTRY_POINTS:
        return fn.__self__
    if hasattr(fn, "__wrapped__"):
        return fn.__wrapped__
    if inspect.isfunction(fn) and fn.__name__ in _WRAPPER_NAMES:
        held = [value for value in inspect.getclosurevars(fn).nonlocals.values() if callable(value) and value is not fn]
        return held[0] if len(held) == 1 else None
    return None


def as_passes(given: Any) -> tuple[Any, ...] | None:
    """One pass or several, as a tuple. None stays None."""
    return None if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
