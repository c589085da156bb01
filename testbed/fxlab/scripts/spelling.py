"""Source that gives a reproducer an object: an import where there is one, else the object's own source."""

import ast
import dis
import inspect
import re
import sys
import textwrap
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import count
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

from fxlab._signatures import signature_of
from fxlab.extras import import_preamble
from fxlab.plugins import dialect_of

# Names that a reproducer uses for itself. A user's function that has one is renamed.
_TAKEN = frozenset(
    """tensor layer Net example emit run raises adopt recompiled unlifted compiled exported decomposed outline gradient
    snapshot transform call graph gm net eager args kwargs inputs result before once modified missing attempt reproduce
    test_reproducer problem settings fakes admitted overlap generators differences evaluate function produced
    expected actual earlier verify edge""".split()  # noqa: SIM905
)
# A reproducer needs no fxlab, so the source of these is embedded. Our five systems are subjects, and are imported.
_EMBEDDED = tuple(f"fxlab.{name}." for name in ("subjects", "hosts", "scripts", "judge", "oracles", "irs", "run"))


KEY = " key "
_COLLECTIONS = (tuple, list, set, frozenset)
_DEEPEST, _MOST_ITEMS = 20, 8


class Unspellable(Exception):
    pass


def closure_of(fn: FunctionType) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
        with suppress(ValueError):  # it has no value yet
            cells[name] = cell.cell_contents
    return cells


def scope_of(fn: FunctionType) -> dict[str, Any]:
    return fn.__globals__ | closure_of(fn)


def is_installed(path: str | None) -> bool:
    return not path or "-packages" in path or path.startswith((sys.base_prefix + "/lib/python", "<frozen"))


def _scope(value: Any) -> dict[str, Any]:
    if isinstance(value, FunctionType):
        return scope_of(value)
    methods = [scope_of(member) for member in vars(value).values() if isinstance(member, FunctionType)]
    return dict(ChainMap(vars(sys.modules[value.__module__]), *methods))


def _lambda_source(fn: FunctionType) -> str:
    """The innermost lambda in its file that holds all of its instructions."""
    text = "".join(inspect.findsource(fn)[0])
    positions = [i.positions for i in dis.get_instructions(fn) if i.positions and i.positions.end_col_offset]
    spans = [((p.lineno, p.col_offset), (p.end_lineno, p.end_col_offset)) for p in positions]

    def holds_all(node: Any) -> bool:
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return node.lineno == fn.__code__.co_firstlineno and all(start <= a and b <= end for a, b in spans)

    found = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda) and holds_all(node)]
    if not found or (len(found) > 1 and not spans):
        raise Unspellable("a lambda")
    return ast.unparse(found[-1])


def _is_matcher(value: Any) -> bool:
    return any(cls.__name__ == "PatternMatcherPass" for cls in type(value).__mro__)


def with_attributes(cls: Any, attributes: dict[str, Any]) -> Any:
    """An instance as it was configured, whatever its constructor was given."""
    instance = cls.__new__(cls)
    vars(instance).update(attributes)
    return instance


class Setting(NamedTuple):
    """A value that the user gave to a pass. It may be private."""

    place: str
    value: Any


def _holds_data(value: Any, depth: int = 0) -> bool:
    """Text or numbers, as against flags, operators and code."""
    if isinstance(value, str | bytes | int | float):
        return bool(value) and not isinstance(value, bool | Enum)
    if isinstance(value, dict):
        return any(_holds_data(item, depth + 1) for pair in value.items() for item in pair if depth < _DEEPEST)
    if isinstance(value, _COLLECTIONS):
        return any(_holds_data(item, depth + 1) for item in value if depth < _DEEPEST)
    return False


def _place(home: str, name: str) -> str:
    return "" if f"{home}.".startswith(_EMBEDDED) else name


def _is_default(cls: type, name: str, value: Any) -> bool:
    """Then it is in the pass's code, and the fixed pass may need it."""
    with suppress(KeyError, TypeError, ValueError):
        return type(value) in (int, float) and signature_of(cls).parameters[name.lstrip("_")].default == value
    return False


class Speller:
    """Collects the imports and definitions that its expressions need.

    Each piece of the user's data has a *place*, such as `Fuse.config['token']`. It is left empty if it is `omitted`.
    """

    def __init__(self, omitted: Collection[str] = (), by_constructor: bool = False) -> None:
        self.omitted, self.by_constructor = omitted, by_constructor
        self.kept: dict[str, bool] = {}  # places, outermost first, with whether one is a value and no mere container
        self.emptied: dict[str, None] = {}
        self.imports: dict[str, None] = {}
        self.definitions: dict[str, str] = {}
        self._owners: dict[str, Any] = {}  # what each name stands for
        self._open: dict[int, Any] = {}  # objects that are being spelled, or have proved to have no spelling

    def _name(self, wanted: str, owner: Any, home: str) -> tuple[str, bool]:
        """A name that nothing else has, and whether it is new."""
        stem = f"my_{wanted}" if wanted in _TAKEN and not home.startswith("fxlab.") else wanted
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        name = next(name for name in names if self._owners.get(name, owner) is owner)
        is_new, self._owners[name] = name not in self._owners, owner
        return name, is_new

    def _import(self, module: ModuleType, name: str) -> str:
        alias, _ = self._name(name, getattr(module, name), module.__name__)
        if not (is_installed(getattr(module, "__file__", None)) or module.__name__.startswith(("fxlab", "fxgen"))):
            path = Path(module.__file__ or "").absolute()
            parts = module.__name__.split(".") + ["__init__"] * (path.stem == "__init__")
            by_name = list(path.with_suffix("").parts[-len(parts) :]) == parts
            root = path.parents[len(parts) - 1] if by_name else path.parent
            self.imports |= dict.fromkeys(["import sys", f"sys.path.insert(0, {str(root)!r})"])
            if not by_name:
                self.imports |= dict.fromkeys(["import runpy", f"{alias} = runpy.run_path({str(path)!r})[{name!r}]"])
                return alias
        self.imports |= dict.fromkeys(import_preamble(module.__name__))
        self.imports[f"from {module.__name__} import {name}" + f" as {alias}" * (alias != name)] = None
        return alias

    def _importable(self, value: Any) -> tuple[ModuleType, str] | None:
        """A module that holds the value. A script doesn't count."""
        homes = [getattr(owner, "__module__", None) for owner in (value, getattr(value, "func", None))]
        if _is_matcher(value):  # its patterns were registered by the module that holds it
            homes += [name for name, held in list(sys.modules.items()) if type(held) is ModuleType]
        for home in [*homes, "torch", "torch.nn.functional"]:
            module = sys.modules.get(home or "")
            if module is None or home == "__main__" or module.__name__.startswith(_EMBEDDED):
                continue
            if name := next((name for name, held in list(vars(module).items()) if held is value), None):
                return module, name
        return None

    def _define(self, value: FunctionType | type) -> str:
        """A closure becomes a factory, so that two closures of one function stay two."""
        is_lambda = value.__name__ == "<lambda>"
        cells = closure_of(value) if isinstance(value, FunctionType) else {}
        cells = {name: held for name, held in cells.items() if held is not value}
        try:
            source = _lambda_source(value) if is_lambda else textwrap.dedent(inspect.getsource(value))  # type: ignore[arg-type]
        except (OSError, TypeError, SyntaxError) as error:
            raise Unspellable(value.__name__) from error
        arguments = ", ".join(self.spell(held, _place(value.__module__, name)) for name, held in cells.items())
        if is_lambda:
            source = f"({self._bind_names(value, source, cells)})"
            return f"(lambda {', '.join(cells)}: {source})({arguments})" if cells else source
        wanted, owner = (f"make_{value.__name__}", value.__code__) if cells else (value.__name__, value)  # type: ignore[union-attr]
        name, is_new = self._name(wanted, owner, value.__module__)
        if is_new:
            source = self._bind_names(value, source, cells)
            if cells:
                inner = textwrap.indent(f"{source}\nreturn {value.__name__}\n", "    ")
                self.definitions[name] = f"def {name}({', '.join(cells)}):\n{inner}"
            else:
                self.definitions[name] = re.sub(rf"\b(def|class) {value.__name__}\b", rf"\1 {name}", source, count=1)
        return f"{name}({arguments})" if cells else name

    def _bind_names(self, value: Any, source: str, given: dict[str, Any]) -> str:
        """Makes the names that the source reads available. Gives the source, with taken names replaced."""
        scope, tree = _scope(value), ast.parse(source)
        local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | given.keys()
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        local |= {node.id for node in names if not isinstance(node.ctx, ast.Load)}
        local |= {value.__name__} if given else set()
        for name in dict.fromkeys(node.id for node in names if node.id in scope and node.id not in local):
            if (alias := self._bind(name, scope[name], value.__module__)) != name:
                source = re.sub(rf"(?<![\w.\"']){name}\b(?!=[^=])", alias, source)
        return source

    def _bind(self, name: str, value: Any, home: str) -> str:
        if isinstance(value, ModuleType) and not value.__name__.startswith("torch.ops"):
            real = value.__name__
            self.imports[f"import {real}" if real == name else f"import {real} as {name}"] = None
            return name
        if name.startswith("__"):
            return name
        if (spelled := self.spell(value, _place(home, name))).isidentifier() and spelled in self._owners:
            return spelled
        alias, is_new = self._name(name, value, home)
        if is_new:
            self.definitions[alias] = f"{alias} = {spelled}\n"
        return alias

    def spell_or_undo(self, value: Any, place: str = "") -> str:
        """Like `spell`, but any failure is `Unspellable` and leaves nothing behind."""
        saved = dict(self.imports), dict(self.definitions), dict(self._owners), dict(self.kept), dict(self.emptied)
        try:
            return self.spell(value, place)
        except Exception as error:
            self.imports, self.definitions, self._owners, self.kept, self.emptied = saved
            raise Unspellable from error

    def _keeps(self, place: str, is_value: bool = False) -> bool:
        if place in self.omitted:
            self.emptied[place] = None
            return False
        self.kept[place] = is_value
        return True

    def _items(self, items: list[Any], place: str) -> list[str]:
        """A long list is kept whole, or else its first item alone."""
        if not (place and _holds_data(items)):
            return [self.spell(item, place) for item in items]
        if len(items) <= _MOST_ITEMS:
            return [self.spell(item, f"{place}[{at}]") for at, item in enumerate(items)]
        first = self.spell(items[0], f"{place}[0]")
        return [first, *map(self.spell, items[1:] if self._keeps(f"{place}[1:]", True) else ())]

    def _pairs(self, value: dict[Any, Any], place: str) -> Iterator[str]:
        """A key may be needed where its value isn't."""
        for at, (key, item) in enumerate(value.items()):
            if not (place and _holds_data([key, item])) or self._keeps(f"{place}{KEY}{at}"):
                inner = place and f"{place}[{key if isinstance(key, int) else repr(str(key))}]"
                yield f"{self.spell(key)}: {self.spell(item, inner)}"

    def spell(self, value: Any, place: str = "") -> str:
        """An expression for the value."""
        if isinstance(value, Setting):
            return self.spell(value.value, value.place)
        is_container = isinstance(value, (dict, *_COLLECTIONS))
        if place and _holds_data(value) and not self._keeps(place, not is_container):
            plain = next((kind for kind in (str, bytes, dict, *_COLLECTIONS) if isinstance(value, kind)), None)
            return "None" if plain is None else repr(plain())
        if value is None or type(value) in (bool, int, str, bytes, torch.dtype, torch.memory_format, torch.layout):
            return repr(value)
        if type(value) is float:
            return f"float({str(value)!r})"
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return f"torch.ops.{value}"
        if (host := dialect_of(value)) and (reference := host.reference(value)):
            self.imports[f"import {reference.partition(':')[0]}"] = None
            return str(reference.replace(":", "."))
        if isinstance(value, ModuleType):
            self.imports[f"import {value.__name__.partition('.ops')[0]}"] = None
            return value.__name__
        if type(value) in _COLLECTIONS:
            return f"{type(value).__name__}([{', '.join(self._items(list(value), place))}])"
        if type(value) in (dict, defaultdict):
            items = "{" + ", ".join(self._pairs(value, place)) + "}"
            factory = getattr(value, "default_factory", None)
            return f"{self.spell(defaultdict)}({self.spell(factory)}, {items})" if factory else items
        if found := self._importable(value):
            return self._import(*found)
        if _is_matcher(value):  # walking through its patterns takes minutes, and ends at something without source
            raise Unspellable("a PatternMatcherPass")
        if isinstance(value, partial):
            given = [self.spell(item, f"argument {at}") for at, item in enumerate(value.args, 1)]
            given += [f"{key}={self.spell(item, key)}" for key, item in value.keywords.items()]
            return f"{self.spell(partial)}({', '.join([self.spell(value.func), *given])})"
        if isinstance(value, MethodType):
            return f"{self.spell(value.__self__)}.{value.__name__}"
        if isinstance(value, FunctionType | type):
            return self._define(value)
        # Each level of a cycle would otherwise try both ways of spelling the next, which takes exponential time.
        if id(value) in self._open:
            raise Unspellable(type(value).__name__)
        self._open[id(value)] = value
        spelled = self._instance(value, place or type(value).__name__)
        del self._open[id(value)]
        return spelled

    def _instance(self, value: Any, place: str) -> str:
        """By its attributes, which hold its settings however it came by them. Failing that, by its constructor."""

        def setting(name: str, held: Any) -> Any:
            return held if _is_default(type(value), name, held) else Setting(f"{place}.{name}", held)

        if not (self.by_constructor or isinstance(value, torch.Tensor)):
            with suppress(Unspellable, TypeError):
                attributes = self.spell_or_undo({name: setting(name, held) for name, held in vars(value).items()})
                return f"{self.spell(with_attributes)}({self.spell(type(value))}, {attributes})"
        arguments = []
        for parameter in signature_of(type(value)).parameters.values():
            held = getattr(value, parameter.name, getattr(value, f"_{parameter.name}", parameter.default))
            if held is not parameter.default:
                arguments.append(f"{parameter.name}={self.spell(setting(parameter.name, held))}")
            elif held is parameter.empty and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise Unspellable(type(value).__name__)
        return f"{self.spell(type(value))}({', '.join(arguments)})"
