"""Finding every pass in a package, a module or a file. Its modules are tried in a child process first."""

import re
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from fxlab._child import Died, ending, streamed
from fxlab.errors import UsageError, first_line
from fxlab.extras import prepare_import
from fxlab.scripts.spelling import is_installed
from fxlab.subjects.loading import load_module
from fxlab.subjects.recognition import names_in, names_in_source

# Importing runs a module, so only those that could hold a pass are imported.
_COULD_HOLD_A_PASS = re.compile(
    rb"Pass|GraphModule|ExportedProgram|fx\.Graph|\.graph\b|nodes\b|fxlab|\(\s*(gm|graph|graph_module|ep)\s*[,:)]"
)
_NOT_THE_PRODUCT = re.compile(r"tests?|testing|test_.*|.*_test|conftest|examples?|scripts?|setup|__main__|third.party")
_LEAST_PATIENCE, _PATIENCE = 10, 60.0  # seconds


class FoundPass(NamedTuple):
    name: str  # no other in the package has it
    reference: str  # module:name
    problem: str = ""  # why it can't be imported


class Package(NamedTuple):
    modules: list[str]  # those that can be imported
    passes: list[FoundPass]
    left_out: dict[str, list[str]]  # by reason


def _modules_in(target: str, left_out: dict[str, list[str]]) -> Iterator[tuple[str, Path]]:
    """Each with its file. A namespace package has no `__init__.py`, so `pkgutil` would miss its folders."""
    if target.endswith(".py"):
        yield target, Path(target)
        return
    try:
        prepare_import(target)
        spec = find_spec(target)
    except BaseException as error:
        raise UsageError(f"can't import {target} ({first_line(error)})") from error
    if spec is None:
        raise UsageError(f"there is no package or module {target}")
    if spec.submodule_search_locations is None:
        yield target, Path(str(spec.origin))
    for folder in map(Path, spec.submodule_search_locations or ()):
        for file in sorted(filter(Path.is_file, folder.rglob("*.py"))):
            parts = file.relative_to(folder).with_suffix("").parts
            where = ".".join([target, *parts]).removesuffix(".__init__")
            if apart := [at for at, part in enumerate(parts) if _NOT_THE_PRODUCT.fullmatch(part)]:
                left_out["it holds tests, examples or scripts"].append(".".join([target, *parts[: apart[0] + 1]]))
            elif not all(part.isidentifier() for part in parts):
                left_out["Python can't import a module of that name"].append(where)
            elif where == target or _COULD_HOLD_A_PASS.search(text := file.read_bytes()):
                yield where, file
            elif text.strip():
                left_out["the module mentions no graph and no pass"].append(where)


def _limit_stalls(seconds: float) -> None:
    """A large library takes long to import, so the clock starts again with each module."""
    limit = int(max(seconds, _LEAST_PATIENCE))
    sys.addaudithook(lambda event, _: signal.alarm(limit) if event == "import" else None)
    signal.alarm(limit)


def _fate(died: Died) -> str:
    return "it hangs" if died.code == -signal.SIGALRM else f"it ends the process, with {ending(died.code)}"


def _survey(target: str, fatal: Mapping[str, str], seconds: float) -> Iterator[str | Package]:
    """Names each module before it imports it."""
    _limit_stalls(seconds)
    left_out: dict[str, list[str]] = defaultdict(list)
    files, modules, errors = dict(_modules_in(target, left_out)), dict[str, ModuleType](), dict(fatal)
    # Twice, since a module in an import cycle may load only once the others have.
    for where in [*files, *files]:
        if where not in modules and where not in fatal:
            yield where
            try:
                modules[where] = load_module(where)
            except UsageError as error:
                if where == target:
                    raise
                errors[where] = first_line(error.__cause__ or error)
    signal.alarm(0)
    yield target
    classes = [value for module in modules.values() for value in vars(module).values() if isinstance(value, type)]
    objects: dict[int, FoundPass] = {}  # one that several modules import is listed once
    for where, module in modules.items():
        for name, reason in names_in(module, classes):
            if reason:
                left_out[reason].append(f"{where}:{name}")
            else:
                objects.setdefault(id(getattr(module, name)), FoundPass(name, f"{where}:{name}"))
    found = list(objects.values())
    for where in (where for where in files if where not in modules):
        problem = f"{where} can't be imported ({errors[where]})"
        found += [FoundPass(name, f"{where}:{name}", problem) for name in names_in_source(files[where])] or [
            FoundPass(where, where, problem)
        ]
    counts = Counter(each.name for each in found)
    passes = [each._replace(name=each.reference) if counts[each.name] > 1 else each for each in found]
    yield Package(list(modules), passes, {reason: list(dict.fromkeys(names)) for reason, names in left_out.items()})


def discover(target: str, seconds: float = _PATIENCE) -> Package:
    """`target` is a dotted name, or the path of a Python file. An import may stall for `seconds`."""
    fatal: dict[str, str] = {}
    while True:
        latest: Any = target
        try:
            for latest in streamed(partial(_survey, target, fatal, seconds)):  # noqa: B007
                pass
            break
        except Died as died:
            if latest == target:
                raise UsageError(f"can't import {target} ({_fate(died)})") from None
            fatal[latest] = _fate(died)
    if not latest.passes:
        why = [f"{names[0]} is left out since {reason}" for reason, names in latest.left_out.items()]
        raise UsageError("; ".join([f"there is no pass in {target}", *why, f"name one as {target}:NAME"]))
    package: Package = latest
    return package


def load(package: Package) -> None:
    """One module may register the operators that another uses. A pass that can't be loaded says so itself."""
    for where in package.modules * 2:
        with suppress(UsageError):
            load_module(where)


def _is_a_library(top: str) -> bool:
    """Or is loaded already."""
    spec = find_spec(top) if top.isidentifier() and top not in sys.modules else None
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
    return top in sys.modules or any(map(is_installed, places[:1]))


def try_importing(reference: str, seconds: float) -> None:
    """For a module of the user's that is about to be imported, and might take the process with it."""

    def attempt() -> Iterator[None]:
        _limit_stalls(seconds)
        with suppress(UsageError):  # the real import gives the message
            load_module(where)
        yield None

    where = reference.rpartition(":")[0]
    if not where.endswith(".py") and _is_a_library(where.partition(".")[0]):
        return
    try:
        list(streamed(attempt))
    except Died as died:
        raise UsageError(f"can't import {where} ({_fate(died)})") from None


def passes_in(target: str) -> list[FoundPass]:
    load(package := discover(target))
    return package.passes
