"""Holders: the lists, dicts, objects and variables in which a program can keep state. Stored files name `Variable`."""

import enum
import functools
import operator
import sys
import types
from collections import UserDict, UserList, deque
from typing import Any

import torch
from torch import nn

MISSING = ...  # stands for an entry that isn't there; unlike a new object, it can be written in a graph
SEQUENCES = (list, deque)

_OPEN_LIBRARY_TYPES = (types.SimpleNamespace, UserDict, UserList)
_CLOSED_TYPES = (type, enum.Enum, nn.Module, torch.Tensor, tuple, list, dict, set, str, int, float, BaseException)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Variable:
    """A module's or a class's attribute, a global or a closure's cell, which a graph reads and writes as `value`."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.name, MISSING)

    @value.setter
    def value(self, value: Any) -> None:
        put(self.owner, self.name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a trace has state of its own."""
        return Variable, (types.SimpleNamespace(value=self.value), "value")


def is_open(value: Any) -> bool:
    """Whether this is an ordinary Python object, all of whose state is in its fields."""
    return _is_open_class(type(value))  # type: ignore[arg-type]


def is_holder(value: Any) -> bool:
    """Whether it has `entries`."""
    return isinstance(value, (dict, tuple, *SEQUENCES)) or is_open(value)


@functools.lru_cache(maxsize=1024)
def _is_open_class(kind: type) -> bool:
    if issubclass(kind, _CLOSED_TYPES):
        return False
    if issubclass(kind, _OPEN_LIBRARY_TYPES) or kind.__module__ == "argparse":
        return True
    package = kind.__module__.partition(".")[0]
    if package in sys.stdlib_module_names and package != "types":  # `make_dataclass` puts its classes in `types`
        return False
    return all(_is_written_in_python(base) for base in kind.__mro__[:-1] if base.__module__ != "typing")


def _is_written_in_python(kind: type) -> bool:
    is_mutable_class = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    return is_mutable_class and type(kind).__name__ != "pybind11_type"


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [name for name, member in members if isinstance(member, types.MemberDescriptorType) and name != "__dict__"]


def fields(holder: Any) -> dict[str, Any]:
    found = dict(getattr(holder, "__dict__", ()))
    for name in _slots(type(holder)):  # type: ignore[arg-type]
        if hasattr(holder, name):
            found[name] = getattr(holder, name)
    return found


def entries(holder: Any) -> dict[Any, Any]:
    """What a container or an object holds now, by index, key or name."""
    if isinstance(holder, dict):
        return dict(dict.items(holder) if type(holder).__name__ == "dict" else holder.items())
    return dict(enumerate(holder)) if isinstance(holder, (*SEQUENCES, tuple)) else fields(holder)


def peek(holder: Any, attribute: str) -> Any:
    """A global, the contents of a closure's cell or a slot, or MISSING."""
    try:
        return getattr(holder, attribute, MISSING)
    except ValueError:  # a cell that isn't assigned yet
        return MISSING


def put(holder: Any, key: Any, value: Any) -> None:
    """Sets an entry, or removes it if `value` is MISSING. A frozen dataclass allows that too."""
    if isinstance(holder, (dict, *SEQUENCES)):
        if value is MISSING:
            del holder[key]
        else:
            holder[key] = value
    elif value is MISSING:
        delattr(holder, key)
    elif isinstance(holder, (type, nn.Module, Variable)):
        setattr(holder, key, value)
    else:
        object.__setattr__(holder, key, value)


def is_untouched(before: dict[Any, Any], after: dict[Any, Any]) -> bool:
    return list(before) == list(after) and all(map(operator.is_, before.values(), after.values()))


def changed_keys(before: dict[Any, Any], after: dict[Any, Any]) -> list[Any]:
    return [key for key in before | after if not _is_same(before.get(key, MISSING), after.get(key, MISSING))]


def changes(holder: Any, before: dict[Any, Any], after: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """What to `put`, in order, to take a dict or an object from `before` to `after`."""
    if isinstance(holder, dict) and list(after) != [key for key in before | after if key in after]:
        return [(key, MISSING) for key in before] + list(after.items())  # it was put in another order
    return [(key, after.get(key, MISSING)) for key in changed_keys(before, after)]


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and type(old) in (int, float, str) and old == new)
