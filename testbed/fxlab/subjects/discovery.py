"""Finding every pass in a package, a module or a file."""

import ast
import inspect
import re
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from fxlab._signatures import signature_of
from fxlab.errors import UsageError, first_line
from fxlab.extras import prepare_import
from fxlab.judge.form import entry_of, form_of
from fxlab.scripts.spelling import is_installed
from fxlab.subjects.loading import load_module
from fxlab.subjects.subject import Subject

# Importing runs a module, so only those that could hold a pass are imported.
_COULD_HOLD_A_PASS = re.compile(rb"Pass|GraphModule|ExportedProgram|fx\.Graph|\.graph\b|\.nodes\b")
_NOT_THE_PRODUCT = re.compile(r"tests?|testing|test_.*|.*_test|conftest|examples?|scripts?|setup|__main__|third.party")
_GRAPHS = re.compile(r"\b(GraphModule|ExportedProgram|Graph)\b")
_GRAPH_NAMES = ("gm", "graph", "graph_module", "ep", "exported_program")
_RESULTS = re.compile(r"GraphModule|ExportedProgram|Graph\b|PassResult|None|bool|_empty")
_QUERIES = re.compile(
    r"(is|has|can|(\w+_and_)?get|find|check|count|print|dump|log|draw|save|assert|validate|verify)(_|$)"
)


class Found(NamedTuple):
    name: str  # no other in the package has it
    reference: str  # module:name
    problem: str = ""  # why it can't be imported


def _modules_in(target: str) -> Iterator[tuple[str, Path]]:
    """Each with its file. A namespace package has no `__init__.py`, so `pkgutil` would miss its folders."""
    if target.endswith(".py"):
        yield target, Path(target)
        return
    prepare_import(target)
    try:
        spec = find_spec(target)
    except Exception as error:
        raise UsageError(f"can't import {target} ({first_line(error)})") from error
    if spec is None:
        raise UsageError(f"there is no package or module {target}")
    if spec.submodule_search_locations is None:
        yield target, Path(str(spec.origin))
    for folder in map(Path, spec.submodule_search_locations or ()):
        for file in sorted(folder.rglob("*.py")):
            parts = file.relative_to(folder).with_suffix("").parts
            if all(part.isidentifier() and not _NOT_THE_PRODUCT.fullmatch(part) for part in parts):
                yield ".".join([target, *parts]).removesuffix(".__init__"), file


def _takes_a_graph(fn: Any, skipped: int = 0) -> bool:
    signature = signature_of(fn)
    first = next(iter(list(signature.parameters.values())[skipped:]), None)
    if first is None or not _RESULTS.search(str(signature.return_annotation)):
        return False
    return (
        first.name in _GRAPH_NAMES if first.annotation is first.empty else bool(_GRAPHS.search(str(first.annotation)))
    )


def _is_a_step_of_another(name: str, module: ModuleType) -> bool:
    functions = [node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.FunctionDef)]
    callers = [node for node in functions if node.name != name]
    return any(isinstance(node, ast.Name) and node.id == name for caller in callers for node in ast.walk(caller))


def _is_pass_function(name: str, fn: Any, module: ModuleType) -> bool:
    if _QUERIES.match(name) or not _takes_a_graph(fn):
        return False
    try:
        form = form_of(fn)
    except UsageError:  # a helper, such as one that takes a graph and a node
        return False
    later = list(signature_of(fn).parameters)[1:2]
    if form.inputs and not any("inputs" in parameter for parameter in later):
        return False
    # A user's pipeline calls its passes. In a library, what the module's own pass calls is a part of that pass.
    return name.endswith("pass") or not is_installed(module.__file__) or not _is_a_step_of_another(name, module)


def _is_pass_class(cls: type, every_class: list[type]) -> bool:
    if inspect.isabstract(cls) or (method := entry_of(cls)) is None:
        return False
    does_something = any(inspect.isfunction(held) and name != "__init__" for name, held in vars(cls).items())
    if not does_something and any(cls in other.__mro__[1:] for other in every_class):
        return False
    entry = getattr(cls, method or "__call__")
    return inspect.isfunction(entry) and _takes_a_graph(entry, skipped=1)


def _is_pass_object(value: Any) -> bool:
    return isinstance(value, Subject) or type(value).__name__ == "PatternMatcherPass"


def _names_of_passes(module: ModuleType, every_class: list[type]) -> Iterator[str]:
    for name, value in list(vars(module).items()):
        is_own = getattr(value, "__module__", None) == module.__name__ and getattr(value, "__name__", name) == name
        if name.startswith("_"):
            continue
        if isinstance(value, type):
            yield from [name] * (is_own and _is_pass_class(value, every_class))
        elif _is_pass_object(value) or (
            is_own and inspect.isfunction(value) and _is_pass_function(name, value, module)
        ):
            yield name


def _names_in_source(file: Path) -> list[str]:
    """The passes of a module that can't be imported, going by the names of their base classes."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:
        return [file.stem]
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.args.args]
    return [
        *(node.name for node in classes if any("Pass" in ast.unparse(base) for base in node.bases)),
        *(
            node.name
            for node in functions
            if [argument.arg in _GRAPH_NAMES for argument in node.args.args] == [True] and not _QUERIES.match(node.name)
        ),
    ]


def passes_in(target: str) -> list[Found]:
    """`target` is a dotted name, or the path of a Python file."""
    files = {
        where: file
        for where, file in _modules_in(target)
        if where == target or _COULD_HOLD_A_PASS.search(file.read_bytes())
    }
    modules: dict[str, ModuleType] = {}
    errors: dict[str, UsageError] = {}
    # Twice, since a module in an import cycle may load only once the others have.
    for where in [*files, *files]:
        try:
            modules[where] = modules.get(where) or load_module(where)
        except UsageError as error:
            errors[where] = error
    if target in files and target not in modules:
        raise errors[target]
    found = [
        Found(name, f"{where}:{name}", f"it can't be imported ({first_line(errors[where].__cause__ or errors[where])})")
        for where in files
        if where not in modules
        for name in _names_in_source(files[where])
        if not name.startswith("_")
    ]
    classes = [value for module in modules.values() for value in vars(module).values() if isinstance(value, type)]
    objects: dict[int, Found] = {}  # one that several modules import is listed once
    for where, module in modules.items():
        for name in _names_of_passes(module, classes):
            objects.setdefault(id(getattr(module, name)), Found(name, f"{where}:{name}"))
    if not (found := [*objects.values(), *found]):
        raise UsageError(f"there is no pass in {target}; name one as {target}:NAME")
    counts = Counter(each.name for each in found)
    return [each._replace(name=each.reference) if counts[each.name] > 1 else each for each in found]
