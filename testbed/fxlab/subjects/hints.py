"""What a pass's own code says about where to look: the operators and numbers that it names."""

import dis
import importlib
import inspect
import pkgutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from fxlab.judge.coverage import LIBRARIES
from fxlab.judge.wants import stem
from fxlab.judge.watching import operator_name
from fxlab.plugins import dialect_of
from fxlab.scripts.spelling import scope_of

_MAX_DEPTH = 4
_PASSES_ON_A_FRAMEWORK = 20  # what a base class of so many names or compares is the pattern of none of them
_BOILERPLATE = ("__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__")
_NAMESPACES = {"torch": torch, "aten": torch.ops.aten, "F": torch.nn.functional, "nn": torch.nn, "ops": torch.ops}
_DESCRIPTORS = (property, cached_property, staticmethod, classmethod)
_OF_NODES = frozenset(("nodes", "find_nodes", "users", "target", "meta", "erase_node", "replace_all_uses_with"))
_ADAPTERS = ("fxlab.subjects", "fxlab.hosts")  # their functions only call a pass
_MATCHERS = "torch._inductor.pattern_matcher"


@dataclass
class Hints:
    operators: Counter[str] = field(default_factory=Counter)  # name: how much it seems to matter
    python_operators: Counter[str] = field(default_factory=Counter)  # the same, for the `operator` module's
    numbers: dict[str, Any] = field(default_factory=dict)
    dtypes: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    levels: set[str] = field(default_factory=set)  # of the operators: "aten", "python" for functions, "nn" for layers
    dialects: set[str] = field(default_factory=set)  # the IRs of those that are a host's own
    files: set[str] = field(default_factory=set)  # the pass's own source, without that of the framework under it
    functions: list[FunctionType] = field(default_factory=list)  # those in it that the pass can call
    inherited: set[FunctionType] = field(default_factory=set)  # those that come with a base class of another module
    libraries: set[str] = field(default_factory=set)  # the modules of other callables that it holds
    homes: set[str] = field(default_factory=set)  # the file of each pass
    is_whole: bool = False  # the functions are all that some modules define, wherever those are installed


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        # From Python 3.14, a function's annotations are code of their own, which runs only if they are read.
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from code_objects(constant)


def touches_nodes(fn: Any) -> bool:
    """A decorator or a wrapper that doesn't is no part of the pass."""
    codes = code_objects(fn.__code__) if isinstance(fn, FunctionType) else ()
    return any(not _OF_NODES.isdisjoint(code.co_names) for code in codes)


@lru_cache(maxsize=1 << 11)
def instructions_of(code: CodeType) -> list[tuple[str, Any]]:
    """With their arguments. A check scans its pass several times, and many passes share a framework."""
    return [(step.opname, step.argval) for step in dis.get_instructions(code)]


def named_objects(code: CodeType, scope: Mapping[str, Any]) -> Iterator[Any]:
    """The objects at the end of each dotted name in the code."""
    current: Any = None
    for opname, argument in instructions_of(code):
        if opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(current, ModuleType):
            current = getattr(current, argument, None)
        elif opname != "EXTENDED_ARG":
            if current is not None:
                yield current
            loads = opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_NAME"))
            name = argument[-1] if loads and isinstance(argument, tuple) else argument
            current = scope.get(name, _NAMESPACES.get(name)) if loads else None


def _lists_other_passes(member: Any, base: type) -> bool:
    """A class may say which passes must run before or after it. It doesn't run them."""
    items = member if isinstance(member, set | frozenset) else ()
    return any(isinstance(item, type) and issubclass(item, base) for item in items)


class _Scan:
    def __init__(self) -> None:
        self.hints = Hints()
        self.seen: dict[int, Any] = {}
        self.homes: set[str] = set()
        self.frameworks: set[str] = set()  # the modules of base classes that are furthest, or that many passes share

    def note(self, name: str, weight: float, python: bool = False) -> None:
        weights = self.hints.python_operators if python else self.hints.operators
        if weight:
            weights[name] = max(weights[name], weight)  # type: ignore[assignment]

    def is_own(self, value: Any, depth: int) -> bool:
        """The pass's code, as against a library that it calls. The pass itself may live in a library."""
        home = getattr(value, "__module__", None) or ""
        is_operator = home.startswith(("torch.nn", "torch.functional", "torch._jit_internal"))
        if depth <= 1 and not is_operator and (depth == 0 or not self.homes - {"fxlab"}):
            self.homes.add("fxlab" if home.startswith("fxlab.") else home)
        is_library = home.partition(".")[0] in LIBRARIES or home.startswith(("fxlab.passes", "fxlab.tracing"))
        return home in self.homes or not is_library

    def function(self, fn: FunctionType, weight: float, depth: int) -> None:
        if fn.__module__ in self.frameworks:
            weight = 0
        elif weight and not str(fn.__module__).startswith(_ADAPTERS):
            self.hints.files.add(fn.__code__.co_filename)
        self.hints.functions.append(fn)
        self.visit([*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()], weight, depth + 1)
        for code in code_objects(fn.__code__):
            self.hints.words.update(code.co_names)
            self.hints.libraries.update(module for opname, module in instructions_of(code) if opname == "IMPORT_NAME")
            # From Python 3.14, small integers are in the instructions and not among the constants.
            small = [number for opname, number in instructions_of(code) if opname == "LOAD_SMALL_INT"]
            for value in (*code.co_consts, *small, *named_objects(code, scope_of(fn))):
                self.visit(
                    value, weight * (0.5 if isinstance(value, FunctionType) and self.is_own(value, 2) else 1), depth + 1
                )

    def visit(self, value: Any, weight: float, depth: int) -> None:
        if isinstance(value, torch._ops.OperatorBase | torch._ops.OpOverloadPacket):
            self.note(getattr(value, "__name__", "").partition(".")[0], weight)
            self.hints.levels.update(["aten"] * bool(weight))
        elif "::" in (name := operator_name(value) or ""):
            self.note(stem(name), weight)
            self.hints.dialects.update(dialect_of(value).own_irs[:1] if weight else ())
        elif isinstance(value, str):
            value = str.__str__(value)  # an enum's member may have no hash
            self.hints.words.add(value)
            self.hints.levels.update(["aten"] * bool(weight and value.startswith(("aten.", "aten::"))))
            self.note(value.removeprefix("aten::").removeprefix("aten.").partition(".")[0], weight / 2)
        elif isinstance(value, torch.dtype):
            self.hints.dtypes.update([str(value).removeprefix("torch.")] * (weight == 1))
        elif type(value) in (int, float):
            self.hints.numbers |= {repr(value): value} if weight else {}
        elif value is not None and depth <= _MAX_DEPTH and id(value) not in self.seen:
            self.compound(value, weight, depth)

    def compound(self, value: Any, weight: float, depth: int) -> None:
        if isinstance(value, tuple | list | set | frozenset | dict):
            self.seen[id(value)] = value
            items = [*value, *value.values()] if isinstance(value, dict) else list(value)
            for item in items[:500]:
                # A long list is a classification, not a pattern.
                self.visit(item, weight * min(1, 6 / len(items)), depth)
        elif isinstance(value, partial):
            for part in (value.func, *value.args, *value.keywords.values()):
                self.visit(part, weight, depth)
        elif isinstance(value, MethodType):
            self.visit(value.__self__, weight, depth)
        elif isinstance(value, ModuleType):
            return
        elif isinstance(value, FunctionType) and hasattr(value, "__wrapped__") and not touches_nodes(value):
            self.seen[id(value)] = value
            self.visit(value.__wrapped__, weight, depth)
        elif not self.is_own(value, depth):
            home = getattr(value, "__module__", None) or "torch"
            self.hints.libraries.add(home)
            if home == _MATCHERS:
                # A pattern matcher holds the operators that it looks for, and the user's handlers.
                self.seen[id(value)] = value
                self.visit(getattr(value, "__dict__", None) if not isinstance(value, type) else None, weight, depth)
            elif callable(value) and value is not torch.Tensor and home.startswith(("torch", "_operator")):
                self.note(getattr(value, "__name__", ""), weight, python=home == "_operator")
                if weight and (name := operator_name(value)):
                    self.hints.levels.add("nn" if name.startswith(("nn.", "F.")) else "python")
        else:
            self.seen[id(value)] = value
            if isinstance(value, FunctionType):
                self.function(value, weight, depth)
                return
            self.instance_or_class(value, weight, depth)

    def members(self, members: Iterable[Any], weight: float, depth: int) -> None:
        for member in list(members):
            if isinstance(member, FunctionType) and member.__name__ in _BOILERPLATE:
                continue
            member = member.fget if isinstance(member, property) else member
            self.visit(getattr(member, "__func__", member), weight, depth + (not isinstance(member, FunctionType)))

    def instance_or_class(self, value: Any, weight: float, depth: int) -> None:
        classes = (value if isinstance(value, type) else type(value)).__mro__
        # A subclass may only give another name to a pass.
        home = next((cls for cls in classes if any(map(callable, vars(cls).values()))), classes[0]).__module__
        own = [cls for cls in classes if self.is_own(cls, 2)]
        shared = [cls for cls in own[1:] if len(type.__subclasses__(cls)) >= _PASSES_ON_A_FRAMEWORK]
        self.frameworks.update({cls.__module__ for cls in (*shared, *own[-1:])} - {home} - self.homes)
        for cls in own:
            known = len(self.hints.functions)
            members = [member for member in vars(cls).values() if not _lists_other_passes(member, own[-1])]
            # The pass's own methods come first, since the first function's file is taken for the pass's.
            members.sort(key=lambda member: not isinstance(member, FunctionType | property))
            self.members(members, 0 if cls.__module__ in self.frameworks else weight, depth)
            if cls.__module__ not in (home, classes[0].__module__):
                self.hints.inherited.update(self.hints.functions[known:])
        if not isinstance(value, type):
            self.members(getattr(value, "__dict__", {}).values(), weight, depth)


def _defined_in(holder: Any, file: str) -> Iterator[FunctionType]:
    for member in list(vars(holder).values()):
        if isinstance(member, type) and member.__module__ == getattr(holder, "__name__", None):
            yield from _defined_in(member, file)
        for wrapper in ("fget", "func", "__func__"):
            member = getattr(member, wrapper, member) if isinstance(member, _DESCRIPTORS) else member
        member = inspect.unwrap(member) if hasattr(type(member), "__get__") else member
        if isinstance(member, FunctionType) and member.__code__.co_filename == file:
            yield member


def modules_in(names: Iterable[str]) -> list[ModuleType]:
    """The modules of these names, and those inside any that is a package."""
    tops = [importlib.import_module(name) for name in names]
    inner = [
        found.name for top in tops for found in pkgutil.walk_packages(vars(top).get("__path__", ()), f"{top.__name__}.")
    ]
    return [*tops, *map(importlib.import_module, inner)]


def whole(names: Iterable[str]) -> Hints:
    """All the functions of some modules or packages."""
    functions = [fn for module in modules_in(names) for fn in _defined_in(module, str(module.__file__))]
    files = {fn.__code__.co_filename for fn in functions}
    return replace(scan(functions), files=files, functions=functions, is_whole=True)


def scan(passes: Iterable[Any]) -> Hints:
    scanner = _Scan()
    for fn in passes:
        known = len(scanner.hints.functions)
        scanner.visit(fn, 1.0, 0)
        scanner.hints.homes.update(first.__code__.co_filename for first in scanner.hints.functions[known:][:1])
    return scanner.hints
