"""A pass as a test had set it up, kept apart from whatever the test does to it afterwards."""

import copy
import dataclasses
from collections.abc import Collection
from enum import Enum
from types import FunctionType
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

_DEEPEST = 4
_ATOMS = (bool, int, float, str, bytes, type(None), Enum, type, torch.dtype, torch.device, torch.memory_format)
OF_ONE_GRAPH = (fx.Node, fx.Graph, fx.GraphModule, ExportedProgram)


def described(value: Any, depth: int = 0) -> str:
    """Text that tells two settings apart. It goes by type alone for what isn't plain data."""
    if isinstance(value, _ATOMS):
        return repr(value)
    if isinstance(value, FunctionType):
        return f"{value.__qualname__} at line {value.__code__.co_firstlineno}"
    if isinstance(getattr(value, "_schema", None), torch.FunctionSchema):
        return str(value._schema)
    if depth < _DEEPEST and isinstance(value, tuple | list | set | frozenset | dict):
        items = [described(item, depth + 1) for item in (value.items() if isinstance(value, dict) else value)]
        return f"[{', '.join(items if isinstance(value, tuple | list) else sorted(items))}]"
    if depth < _DEEPEST and not type(value).__module__.startswith("torch.") and not isinstance(value, fx.Interpreter):
        return f"{type(value).__name__}{described(getattr(value, '__dict__', {}), depth + 1)}"
    return type(value).__name__


def attributes(instance: Any) -> dict[str, str]:
    return {name: described(value) for name, value in getattr(instance, "__dict__", {}).items()}


def without(settings: dict[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: text for name, text in settings.items() if name not in names}


def frozen(value: Any, depth: int = 0) -> Any:
    """A copy of plain containers and dataclasses, which shares all else. A deep copy would take in whole models."""
    if depth < _DEEPEST and type(value) in (list, set, tuple):
        return type(value)(frozen(item, depth + 1) for item in value)
    if depth < _DEEPEST and type(value) is dict:
        return {key: frozen(item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return frozen_instance(value, depth + 1)
    return value


def frozen_instance(instance: Any, depth: int = 0) -> Any:
    copied = copy.copy(instance)
    if hasattr(copied, "__dict__"):
        vars(copied).update(frozen(dict(vars(copied)), depth))
    return copied
