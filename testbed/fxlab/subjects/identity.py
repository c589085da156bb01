"""What stored files know a pass by: `module:name`, the same however the pass was reached."""

import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from fxlab.naming import NAME_ATTRIBUTES, wrapped_by
from fxlab.scripts.spelling import is_installed

_ROOT_MARKS = ((".git", "pyproject.toml", "setup.py"), ("fxlab-baseline", "fxlab-baseline.json"))


def _project_root(file: Path) -> Path:
    marked = (
        folder for marks in _ROOT_MARKS for folder in file.parents if any((folder / mark).exists() for mark in marks)
    )
    return next(marked, Path.cwd() if file.is_relative_to(Path.cwd()) else file.parent)


def _module_name(module: ModuleType) -> str:
    """A file in no package goes by its place in the project: `cpu/passes.py` and `gpu/passes.py` are two modules."""
    name = getattr(module.__spec__, "name", module.__name__)
    file = getattr(module, "__file__", None)
    if file is None or is_installed(file) or "." in name or hasattr(module, "__path__"):
        return name
    path = Path(file).resolve()
    return ".".join(path.relative_to(_project_root(path)).with_suffix("").parts).removeprefix("src.")


def _qualified(owner: Any) -> str:
    module = sys.modules.get(owner.__module__)
    return f"{_module_name(module) if module else owner.__module__}:{owner.__qualname__}"


def _variables_holding(value: Any) -> Iterator[str]:
    """A module is listed once it has loaded, so the one that made the value comes before those that import it."""
    home = getattr(getattr(value, "func", value), "__module__", None)
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    for module in sorted(modules, key=lambda module: module.__name__ == "__main__"):
        if module.__name__.startswith("fxlab."):
            continue
        if module.__name__ == home or not is_installed(vars(module).get("__file__")):
            names = [name for name, held in list(vars(module).items()) if held is value and name.strip("_")]
            yield from (f"{_module_name(module)}:{name}" for name in names)


def code_owner(given: Any) -> Any:
    """The function or the class that has the pass's code."""
    while isinstance(given, partial) or inspect.ismethod(given):
        given = given.func if isinstance(given, partial) else given.__self__
    return given if isinstance(given, type) or inspect.isroutine(given) else type(given)


def identity_of(given: Any, holder: Any = None) -> str:
    """An instance, a closure or a partial goes by a variable that holds it, or that holds `holder`."""
    home = sys.modules.get(getattr(given, "__module__", ""))
    if getattr(home, getattr(given, "__qualname__", ""), None) is given:
        return _qualified(given)
    for value in (given, *[holder] * (holder is not None)):
        if variable := next(_variables_holding(value), None):
            return variable
    if (inner := wrapped_by(given)) is not None:
        return identity_of(inner)
    if inspect.ismethod(given):
        return f"{identity_of(given.__self__)}.{given.__name__}"
    stated = (getattr(given, "__dict__", {}).get(attribute) for attribute in NAME_ATTRIBUTES)
    return _qualified(code_owner(given)) + next((f"[{name}]" for name in stated if name and isinstance(name, str)), "")
