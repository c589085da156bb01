"""The check that the Python values which a program read are still what they were. Stored files name `Assumptions`."""

import operator
from collections.abc import Callable, Container
from functools import partial
from typing import Any

import torch
from torch.nn.modules import module as torch_module

from fxlab._checked import CallCheck
from fxlab.tracing._tracer.errors import GuardError
from fxlab.tracing._tracer.holders import MISSING, peek

_SCALARS = (bool, int, float, str, type(None))
_COMPARED_BY_VALUE = (*_SCALARS, bytes, complex, torch.Size, torch.device)


def _is_same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if type(old) in (tuple, list):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return type(old) in _COMPARED_BY_VALUE and repr(old) == repr(new)


def _changed(what: str, old: Any = MISSING, new: Any = MISSING) -> GuardError:
    are_plain = type(old) in _SCALARS and type(new) in _SCALARS
    change = f"was {old!r} when traced, and is now {new!r}" if are_plain else "has changed since tracing"
    return GuardError(f"{what} {change}. Trace again, or use copy.copy(trace), which keeps to the old values")


class Watch:
    """Values and where they are. Those in dicts are compared by loops that run in C, since a model has thousands."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._tables: list[dict[Any, Any]] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._labels: list[str] = []
        self._scalars: list[tuple[dict[Any, Any], Any, Any, str]] = []
        self._scalar_attributes: list[tuple[Any, str, Any, str]] = []
        self._sized: list[dict[Any, Any]] = []
        self._sizes: list[int] = []
        self._known: list[tuple[tuple[Any, ...], Container[Any] | None, str]] = []
        self._others: list[tuple[Callable[[], Any], Any, str]] = []

    def __bool__(self) -> bool:
        return bool(self._tables or self._sized or self._others)

    def entry(self, table: dict[Any, Any], key: Any, label: str) -> None:
        self._tables.append(table)
        self._keys.append(key)
        self._values.append(value := table[key])
        self._labels.append(label)
        if type(value) in _SCALARS and type(key) is str and value == value:
            self._scalars.append((table, key, value, label))

    def keys(self, table: dict[Any, Any], label: str, names: Container[Any] | None = None) -> None:
        """The table may gain none of these names, or no key at all."""
        self._sized.append(table)
        self._sizes.append(len(table))
        self._known.append((tuple(table), names, label))

    def whole(self, table: dict[Any, Any], label: str) -> None:
        self.keys(table, label)
        for key in table:
            self.entry(table, key, label)

    def result(self, read: Callable[[], Any], label: str) -> None:
        self._others.append((read, read(), label))

    def attribute(self, holder: Any, name: str, label: str) -> None:
        """One that is in no dict: a class's, a slot or the contents of a closure's cell."""
        self.result(partial(peek, holder, name), label)
        if type(value := peek(holder, name)) in _SCALARS and value == value:
            self._scalar_attributes.append((holder, name, value, label))

    def check(self) -> None:
        if torch.compiler.is_dynamo_compiling():  # it follows plain loops, and guards the compiled code on these values
            for table, key, value, label in self._scalars:
                if table.get(key) != value:
                    raise GuardError(f"{label} has changed since tracing")
            for holder, name, value, label in self._scalar_attributes:
                if getattr(holder, name) != value:
                    raise GuardError(f"{label} has changed since tracing")
            return
        if not all(map(operator.is_, map(dict.get, self._tables, self._keys), self._values)):
            for table, key, old, label in zip(self._tables, self._keys, self._values, self._labels):
                if not _is_same(old, new := table.get(key, MISSING)):
                    raise _changed(label, old, new)
        if (sizes := list(map(len, self._sized))) != self._sizes:
            for table, (known, names, label) in zip(self._sized, self._known):
                for key in table.keys() ^ known:
                    if names is None or key in names:
                        raise _changed(label if names is None else f"{label}.{key}")
            self._sizes = sizes
        for read, old, label in self._others:
            if not _is_same(old, new := read()):
                raise _changed(label, old, new)


def global_hooks() -> list[int]:
    """Torch's and fxlab's own only look on, as a FLOP counter's do."""
    tables = torch_module._global_forward_pre_hooks, torch_module._global_forward_hooks
    hooks = [(key, getattr(hook, "__module__", None) or "") for table in tables for key, hook in table.items()]
    return [key for key, module in hooks if not module.startswith(("torch.", "fxlab."))]


class Assumptions(CallCheck):
    """A copy of a trace, or a saved one, has no link to the original program, and so assumes nothing."""

    def __init__(self, *watches: Watch) -> None:
        self.watches = watches

    def before(self, module: Any, inputs: Any) -> None:
        for watch in self.watches:
            watch.check()

    def __reduce__(self) -> tuple[Any, ...]:
        return Assumptions, ()
