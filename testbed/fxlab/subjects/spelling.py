"""Source that gives a reproducer an object: an import where there is one, else the object's own source."""

import inspect
import re
import sys
import textwrap
from collections import ChainMap
from functools import partial
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

from fxlab.subjects.hints import scope_of

# Names that a reproducer uses for itself. A user's function that has one is renamed.
_TAKEN = frozenset(
    """tensor layer Net example emit run raises adopt recompiled compiled outline gradient snapshot backend call graph
    gm net eager args kwargs inputs result before once modified captured missing test_reproducer""".split()  # noqa: SIM905
)


class Unspellable(Exception):
    pass


def _alias(name: str, home: str) -> str:
    return f"my_{name}" if name in _TAKEN and not home.startswith("fxlab.") else name


def _scope(value: Any) -> dict[str, Any]:
    if isinstance(value, FunctionType):
        return scope_of(value)
    methods = [scope_of(member) for member in vars(value).values() if isinstance(member, FunctionType)]
    return dict(ChainMap(*methods, vars(sys.modules[value.__module__])))


def _is_installed(module: ModuleType) -> bool:
    path = getattr(module, "__file__", None)
    own = module.__name__.partition(".")[0] in ("fxlab", "fxgen")
    return path is None or own or "-packages" in path or module.__name__.partition(".")[0] in sys.stdlib_module_names


class Speller:
    """Collects the imports and definitions that its expressions need."""

    def __init__(self) -> None:
        self.imports: dict[str, None] = {}
        self.definitions: dict[str, str] = {}

    def _import(self, module: ModuleType, name: str) -> str:
        alias = _alias(name, module.__name__)
        if not _is_installed(module):
            path = Path(module.__file__ or "")
            parts = module.__name__.split(".") + ["__init__"] * (path.stem == "__init__")
            if list(path.with_suffix("").parts[-len(parts) :]) != parts:
                self.imports |= dict.fromkeys(
                    ["import runpy", "import sys", f"sys.path.insert(0, {str(path.parent)!r})"]
                )
                self.imports[f"{alias} = runpy.run_path({str(path)!r})[{name!r}]"] = None
                return alias
            self.imports |= dict.fromkeys(["import sys", f"sys.path.insert(0, {str(path.parents[len(parts) - 1])!r})"])
        self.imports[f"from {module.__name__} import {name}" + f" as {alias}" * (alias != name)] = None
        return alias

    def _importable(self, value: Any) -> tuple[ModuleType, str] | None:
        """A module that holds the value. A script doesn't count, nor do our adapters: their source is embedded."""
        homes = [getattr(owner, "__module__", None) for owner in (value, getattr(value, "func", None))]
        for home in [*homes, "torch", "torch.nn.functional"]:
            module = sys.modules.get(home or "")
            if (
                module is None
                or home == "__main__"
                or module.__name__.startswith(("fxlab.subjects", "fxlab.oracles", "fxlab.engine"))
            ):
                continue
            if name := next((name for name, held in list(vars(module).items()) if held is value), None):
                return module, name
        return None

    def define(self, value: FunctionType | type) -> str:
        name = _alias(value.__name__, value.__module__)
        if name in self.definitions:
            return name
        try:
            source = textwrap.dedent(inspect.getsource(value))
        except (OSError, TypeError) as error:
            raise Unspellable(name) from error
        if name == "<lambda>":
            return self._lambda(value, source)
        self.definitions[name] = ""
        source = self._bind_names(value, source)
        del self.definitions[name]
        self.definitions[name] = re.sub(rf"\b(def|class) {value.__name__}\b", rf"\1 {name}", source, count=1)
        return name

    def _lambda(self, value: Any, source: str) -> str:
        text = source[source.find("lambda") :].strip() if source.count("lambda") == 1 else ""
        for end in range(len(text), 0, -1):
            try:
                is_lambda = isinstance(compile(text[:end], "", "eval").co_consts[0], type(value.__code__))
            except (SyntaxError, IndexError):
                continue
            if is_lambda and not isinstance(eval(text[:end], scope_of(value)), tuple):
                return f"({self._bind_names(value, text[:end])})"
        raise Unspellable("a lambda")

    def _bind_names(self, value: Any, source: str) -> str:
        """Makes the names that the source reads available. Gives the source, with taken names replaced."""
        scope = _scope(value)
        local = set(value.__code__.co_varnames) if isinstance(value, FunctionType) else set()
        code = re.sub(r'""".*?"""|#[^\n]*', "", source, flags=re.DOTALL)
        for name in dict.fromkeys(re.findall(r"(?<![\w.\"'])[A-Za-z_]\w*", code)):
            if name not in scope or name in local or name in self.definitions or name.startswith("__"):
                continue
            if isinstance(scope[name], ModuleType) and not scope[name].__name__.startswith("torch.ops"):
                real = scope[name].__name__
                self.imports[f"import {real}" if real == name else f"import {real} as {name}"] = None
                continue
            alias = _alias(name, value.__module__)
            source = re.sub(rf"(?<![\w.\"']){name}\b", alias, source)
            if (spelled := self.spell(scope[name])) != alias:
                self.definitions[alias] = f"{alias} = {spelled}\n"
        return source

    def spell(self, value: Any) -> str:
        """An expression for the value."""
        if value is None or type(value) in (bool, int, str, torch.dtype):
            return repr(value)
        if type(value) is float:
            return f"float({str(value)!r})"
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return f"torch.ops.{value}"
        if isinstance(value, ModuleType):
            return value.__name__
        if type(value) in (tuple, list, set, frozenset):
            return f"{type(value).__name__}([{', '.join(map(self.spell, value))}])"
        if type(value) is dict:
            return "{" + ", ".join(f"{self.spell(key)}: {self.spell(item)}" for key, item in value.items()) + "}"
        if found := self._importable(value):
            return self._import(*found)
        if isinstance(value, partial):
            self.imports["from functools import partial"] = None
            named = [f"{key}={self.spell(item)}" for key, item in value.keywords.items()]
            return f"partial({', '.join([*map(self.spell, (value.func, *value.args)), *named])})"
        if isinstance(value, MethodType):
            return f"{self.spell(value.__self__)}.{value.__name__}"
        if isinstance(value, FunctionType | type):
            return self.define(value)
        return self._instance(value)

    def _instance(self, value: Any) -> str:
        try:
            parameters = inspect.signature(type(value)).parameters.values()
        except (TypeError, ValueError) as error:
            raise Unspellable(type(value).__name__) from error
        arguments = []
        for parameter in (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)):
            held = getattr(value, parameter.name, getattr(value, f"_{parameter.name}", parameter.default))
            if held is parameter.empty:
                raise Unspellable(type(value).__name__)
            if held is not parameter.default:
                arguments.append(f"{parameter.name}={self.spell(held)}")
        return f"{self.spell(type(value))}({', '.join(arguments)})"
