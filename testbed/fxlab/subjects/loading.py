"""Finding a subject, or any other object, by name."""

import hashlib
import importlib
import importlib.util
import sys
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from fxlab import extras
from fxlab.errors import UsageError, first_line
from fxlab.scripts.spelling import is_installed
from fxlab.subjects.builtin import builtin
from fxlab.subjects.identity import identity_of
from fxlab.subjects.references import check_subject, is_package
from fxlab.subjects.subject import Subject

_SPELLINGS = "Write package.module:name or path/to/file.py:name."


def _import_from_package(path: Path) -> ModuleType | None:
    """By its dotted name, so that its relative imports work. None if another package has that name."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    parts = path.relative_to(root).with_suffix("").parts
    if not all(part.isidentifier() for part in parts):
        return None
    loaded = sys.modules.get(parts[0])
    if loaded and str(root / parts[0]) not in getattr(loaded, "__path__", ()):
        return None
    sys.path.insert(0, str(root))
    return importlib.import_module(".".join(parts).removesuffix(".__init__"))


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    path = path.resolve()
    for known in list(sys.modules.values()):
        if getattr(known, "__dict__", {}).get("__file__") == str(path) and known.__name__ != "__main__":
            return known
    if (path.parent / "__init__.py").is_file() and (module := _import_from_package(path)):
        return module
    taken = not path.stem.isidentifier() or path.stem in sys.modules
    name = f"fxlab_user_{hashlib.sha256(bytes(path)).hexdigest()[:8]}" if taken else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    # As for a script, its neighbours can be imported.
    sys.path.insert(0, str(path.parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def load_module(where: str) -> ModuleType:
    try:
        extras.prepare_import(where)
        return _import_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest's skips are no Exception
        raise UsageError(f"can't import {where} ({first_line(error)}). {_SPELLINGS}") from error


def load_object(reference: str) -> Any:
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise UsageError(f"can't load {reference!r}. {_SPELLINGS}")
    module = load_module(where)
    try:
        return attrgetter(name)(module)
    except AttributeError:
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise UsageError(
            f"{where} has no {name!r}; it defines {', '.join(own[:12]) or 'nothing'}. {_SPELLINGS}"
        ) from None


def _identified(subject: Subject, loaded_as: str = "") -> Subject:
    if not subject.identity:
        holder = subject if len(subject.passes) == 1 else None
        subject.identity = "+".join(identity_of(given, holder) for given in subject.passes)
        if loaded_as:
            subject.name = loaded_as.rpartition(":")[2]
    return subject


def as_subject(given: Any) -> Subject:
    """A Subject from a name, a reference, a pass or a list of passes."""
    if not isinstance(given, str):
        return _identified(given if isinstance(given, Subject) else Subject(given))
    check_subject(given)
    if is_package(given):
        raise UsageError(f"{given} is a module, and not one pass. `fxlab check {given}` checks every pass in it")
    if ":" not in given:
        (subject := builtin(given)).identity = given
        return subject
    loaded = load_object(given)
    return _identified(loaded) if isinstance(loaded, Subject) else _identified(Subject(loaded), given)


def reference_to(target: Any) -> str | None:
    """A name under which another process can load the object."""
    module = sys.modules.get(getattr(getattr(target, "func", target), "__module__", ""))
    names = [name for name, value in vars(module).items() if value is target] if module else []
    if module is None or not names or module.__name__ == "__main__":
        return None
    path = getattr(module, "__file__", None)
    return f"{module.__name__ if is_installed(path) else Path(str(path)).resolve()}:{names[0]}"
