"""Notes, before the run, what is in each holder that the program can reach without an argument.

It follows attributes, containers, closures and hooks everywhere, but globals and classes only in the user's own files:
from an installed library's, it would reach the whole library.
"""

import functools
import itertools
import operator
import os
import random
import sys
import sysconfig
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from fxlab.tracing._tracer import holders, runtime, usage
from fxlab.tracing._tracer.recorder import LITERALS

_INSTALLED = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    os.path.dirname(os.path.dirname(torch.__file__)) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen",
)
_ATOMS = LITERALS | {float, complex, torch.device, torch.Size}
CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)
_MODES = tuple(runtime.MODES.values())
_MODULE_FIELDS = frozenset(vars(nn.Module()))
_MOST_ENTRIES_FOLLOWED = 10_000  # a longer container is a data set or a vocabulary
_LARGEST_ARRAY_COMPARED = 1 << 20  # bytes


class _Globals:
    """A function's globals, as attributes."""

    def __init__(self, table: dict[str, Any]) -> None:
        self.__dict__ = table


@dataclass(slots=True)
class Holding:
    """A holder, what it held, and where it was found."""

    holder: Any
    before: dict[Any, Any]
    parent: "Holding | None"  # None if only the holder itself leads to it
    key: Any
    names: list[str | None] = field(default_factory=list)  # of the variables and attributes that lead to it
    variables: dict[str, str] | None = None  # for a scope, each variable's attribute in the holder

    @property
    def is_scope(self) -> bool:
        """Whether the holder is one that a graph can't keep: a module, a class, a cell or a file's globals."""
        return self.variables is not None or isinstance(self.holder, (nn.Module, type))

    @property
    def anchor(self) -> "Holding":
        """The outermost holder on the way to this one."""
        return self if self.parent is None else self.parent.anchor

    def now(self) -> dict[Any, Any]:
        if self.variables is not None:
            return {name: holders.peek(self.holder, attribute) for name, attribute in self.variables.items()}
        if isinstance(self.holder, type):
            return _class_entries(self.holder)
        return _module_entries(self.holder) if isinstance(self.holder, nn.Module) else holders.entries(self.holder)

    def name_of(self, key: Any) -> str | None:
        """The name that the program's code has for an entry, or for the container that it is in."""
        if isinstance(self.holder, (dict, tuple, *holders.SEQUENCES)):
            return self.names[0]
        return key


def _is_atom(place: Holding, value: Any) -> bool:
    """A module's tuples of numbers, such as kernel sizes, are many and hold no state."""
    if type(value) is tuple and place.is_scope:
        return _ATOMS.issuperset(map(type, value))
    return type(value) in _ATOMS


def _module_entries(module: nn.Module) -> dict[str, Any]:
    table = vars(module)
    found = {name: table[name] for name in sorted(table.keys() - _MODULE_FIELDS)}
    found.update(module._buffers.items())
    return found


def _class_entries(kind: type) -> dict[str, Any]:
    return {name: value for name, value in vars(kind).items() if name == "__call__" or not name.startswith("__")}


def _is_users(file: str | None) -> bool:
    return not (file or "").startswith(_INSTALLED)


@functools.lru_cache(maxsize=1024)
def _is_users_class(kind: type) -> bool:
    if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    return _is_users(getattr(sys.modules.get(kind.__module__), "__file__", None))


def _weighted(module: nn.Module) -> int:
    return sum(child is not None and bool(child._parameters) for child in module._modules.values())


def fingerprint(value: Any) -> Any:
    """Something that changes when a value whose state has no entries does, or None."""
    if isinstance(value, torch.Tensor):
        return [(name, id(attribute)) for name, attribute in vars(value).items()]
    if isinstance(value, nn.Module):  # a child without weights can be made again on each call
        return len(value._modules) + len(value._parameters) if isinstance(value, CONTAINERS) else _weighted(value)
    if isinstance(value, (set, bytearray)):
        return type(value), value.copy()
    if isinstance(value, types.GeneratorType):
        frame = value.gi_frame
        return frame and (frame.f_lasti, [id(local) for local in frame.f_locals.values()])
    if isinstance(value, itertools.count):
        return repr(value)
    if isinstance(value, Iterator):
        return operator.length_hint(value)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if type(value).__module__.startswith("numpy"):
        if hasattr(value, "bit_generator"):
            return repr(value.bit_generator.state)
        if hasattr(value, "tobytes") and value.nbytes <= _LARGEST_ARRAY_COMPARED:
            return value.tobytes()
    return None


class Snapshot:
    def __init__(self, program: Any) -> None:
        self.places: dict[int, Holding] = {}
        self.fingerprints: dict[int, tuple[Any, Any, str | None]] = {}  # a value, its fingerprint and its name
        self.tensor_paths: dict[int, int] = {}  # how many entries hold each tensor
        self.functions: dict[int, types.FunctionType] = {}
        self.seen: dict[int, Any] = {}
        self._pending: list[tuple[Any, Holding | None, Any]] = []
        self.entry = getattr(program, "__func__", program)
        self.add(program)

    def add(self, root: Any) -> None:
        self._pending.append((root, None, None))
        while self._pending:
            self._visit(*self._pending.pop())

    def forget(self, holder: Any) -> None:
        """Leaves a holder to the code that follows the arguments."""
        self.places.pop(id(holder), None)
        self.seen[id(holder)] = holder

    def _visit(self, value: Any, parent: Holding | None, key: Any) -> None:
        name = None if parent is None else parent.name_of(key)
        if isinstance(value, torch.Tensor):
            self.tensor_paths[id(value)] = self.tensor_paths.get(id(value), 0) + 1
            self.fingerprints[id(value)] = value, fingerprint(value), name
            return
        if id(value) in self.seen and type(value) is not tuple:
            if id(value) in self.places:
                self.places[id(value)].names.append(name)
            return
        self.seen[id(value)] = value
        if isinstance(value, nn.Module):
            self._visit_module(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, _MODES):
            pass  # it notes the earlier mode in itself, and the graph enters one of its own
        elif holders.is_holder(value):
            if len(before := holders.entries(value)) <= _MOST_ENTRIES_FOLLOWED:
                self._note(Holding(value, before, parent, key, [name]))
            self._follow(type(value))
        elif (mark := fingerprint(value)) is not None:
            self.fingerprints[id(value)] = value, mark, name
        elif isinstance(value, functools.partial):
            self._follow(value.func, *value.args, *value.keywords.values())
        elif isinstance(value, property):
            self._follow(value.fget, value.fset)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod)):
            self._follow(getattr(value, "__self__", None), getattr(value, "__func__", None))

    def _follow(self, *values: Any) -> None:
        self._pending += [(value, None, None) for value in values if value is not None]

    def _note(self, place: Holding) -> None:
        self.places[id(place.holder)] = place
        self._pending += [(value, place, key) for key, value in place.before.items() if not _is_atom(place, value)]

    def _note_scope(self, holder: Any, variables: dict[str, str]) -> None:
        place = Holding(holder, {}, None, None, [None], variables)
        place.before = place.now()
        self._note(place)

    def _visit_module(self, module: nn.Module) -> None:
        if isinstance(module, (fx.GraphModule, torch.jit.ScriptModule)):
            # Their fields are FX's and TorchScript's own. The state of a trace is in the holders that it names.
            self._follow(*(value for value in vars(module).values() if isinstance(value, holders.Variable)))
            return
        self.fingerprints[id(module)] = module, fingerprint(module), None
        self._note(Holding(module, _module_entries(module), None, None, [None]))
        self._follow(*module._modules.values(), *module._forward_hooks.values(), *module._forward_pre_hooks.values())
        if id(type(module)) not in self.seen:
            self._follow(type(module))

    def _visit_class(self, kind: type) -> None:
        if _is_users_class(kind):
            self._note(Holding(kind, _class_entries(kind), None, None, [None]))
            self._follow(*kind.__bases__)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            if id(cell) not in self.places:
                self._note_scope(cell, {name: "cell_contents"})
        if not _is_users(code.co_filename) and function is not self.entry:
            return
        self.functions[id(function)] = function
        self._follow(*function.__defaults__ or (), *(function.__kwdefaults__ or {}).values())
        self._follow(vars(function))
        self._note_globals(function.__globals__, usage.global_names(code))
        for name in usage.global_names(code):
            imported = function.__globals__.get(name)
            if isinstance(imported, types.ModuleType) and _is_users(vars(imported).get("__file__", "<frozen")):
                self._note_globals(vars(imported), usage.all_names(code))

    def _note_globals(self, table: dict[str, Any], names: frozenset[str]) -> None:
        place = self.places.setdefault(id(table), Holding(_Globals(table), {}, None, None, [None], {}))
        assert place.variables is not None
        for name in sorted(names - place.variables.keys()):
            place.variables[name] = name
            value = place.before[name] = table.get(name, holders.MISSING)
            if type(value) not in _ATOMS:
                self._pending.append((value, place, name))
