"""The Python functions that a program can call, found by the names in its code. They include installed libraries'."""

import functools
import sys
import types
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fxlab.tracing._tracer import usage

# They never see the difference between a stand-in and its value, or the tracer deals with them itself.
_LEFT_OUT = frozenset({*sys.stdlib_module_names, "torch", "numpy", "sympy", "fxlab"})
_ALWAYS_CALLED = ("forward", "__call__", "__getitem__", "__getattr__", "__getattribute__")
_INSIDE: dict[type, str] = {property: "fget", staticmethod: "__func__", classmethod: "__func__"}


def is_followed(module: Any) -> bool:
    return not isinstance(module, str) or module.partition(".")[0] not in _LEFT_OUT


@functools.lru_cache(maxsize=1024)
def _methods(kind: type) -> list[tuple[str, types.FunctionType]]:
    members = (
        (name, getattr(each, _INSIDE[type(each)]) if type(each) in _INSIDE else each)
        for name, each in vars(kind).items()
    )
    return [(name, each) for name, each in members if type(each) is types.FunctionType]


class Reach:
    def __init__(self, entry: Any, objects: Iterable[Any]) -> None:
        """`objects` are those that the program holds. Their methods count only once some code names them."""
        self.functions: set[types.FunctionType] = set()
        self.names: set[str] = set(_ALWAYS_CALLED)
        self._classes: set[type] = set()
        self._unnamed: dict[str, list[types.FunctionType]] = defaultdict(list)
        self._pending = [entry]
        for each in objects:
            if type(each) is not types.FunctionType or not usage.is_method(each):
                self._pending.append(each)
        while self._pending:
            value = self._pending.pop()
            if type(value) is types.FunctionType:
                self._add_function(value)
            elif issubclass(type(value), type):
                self._add_class(value)

    def _add_class(self, kind: type) -> None:
        if kind not in self._classes and is_followed(kind.__module__):
            self._classes.add(kind)
            self._pending += kind.__bases__
            for name, method in _methods(kind):
                (self._pending if name in self.names else self._unnamed[name]).append(method)

    def _add_function(self, function: types.FunctionType) -> None:
        if function in self.functions:
            return
        table, pending = function.__globals__, self._pending
        if not is_followed(table.get("__name__")):
            pending.append(vars(function).get("__wrapped__"))  # under a decorator such as `torch.no_grad`
            return
        self.functions.add(function)
        names = usage.all_names(function.__code__)
        for name in names - self.names:
            pending += self._unnamed.pop(name, ())
        self.names |= names
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                pending.append(cell.cell_contents)
        for name in table.keys() & names:
            value = table[name]
            if not issubclass(type(value), types.ModuleType):
                pending.append(value)
            elif is_followed(vars(value).get("__name__")):
                pending += map(vars(value).get, names)
