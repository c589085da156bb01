"""Which of a module's names are passes, and why each of the others isn't."""

import ast
import inspect
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from fxlab._signatures import signature_of
from fxlab.errors import UsageError
from fxlab.hosts.base import host_of, overridden
from fxlab.judge.form import entry_of, form_of
from fxlab.naming import wrapped_by
from fxlab.scripts.spelling import is_installed
from fxlab.subjects import hints
from fxlab.subjects.purpose import purpose_of
from fxlab.subjects.subject import Subject

_GRAPHS = re.compile(r"\b(GraphModule|ExportedProgram|Graph)\b")
_GRAPH_NAMES = ("gm", "graph", "graph_module", "ep", "exported_program")
# These may be anything, so they count only in code that edits a graph.
_VAGUE_NAMES = ("g", "fx_graph", "m", "mod", "module", "model", "traced", "program", "prog")
_RESULTS = re.compile(r"GraphModule|ExportedProgram|Graph\b|PassResult|None|bool|_empty")
_VAGUE_RESULTS = re.compile(r"\b(int|Module|Any)\b(?!\])")
_QUERIES = re.compile(
    r"(is|has|can|(\w+_and_)?get|find|check|count|print|dump|log|draw|save|assert|validate|verify)(_|$)"
)
_NO_GRAPH = "its first parameter isn't a graph"
_NO_EDIT = "it reads a graph, and its code shows no edit"


def _edits_graphs(fn: Any) -> bool:
    seen = hints.scan([fn])
    purpose = purpose_of(seen)
    only_tidies = purpose.cleans_up or purpose.annotates or purpose.retraces
    return not only_tidies or not seen.words.isdisjoint(("erase_node", "eliminate_dead_code"))


def _against_its_signature(name: str, fn: Any, owner: Any, skipped: int = 0) -> str:
    signature = signature_of(fn)
    if (first := next(iter(list(signature.parameters.values())[skipped:]), None)) is None:
        return _NO_GRAPH
    is_bare = first.annotation is first.empty
    if not (first.name in _GRAPH_NAMES if is_bare else _GRAPHS.search(str(first.annotation))):
        is_open = is_bare or re.search(r"\b(Module|Any)\b", str(first.annotation))
        return "" if is_open and first.name in (*_GRAPH_NAMES, *_VAGUE_NAMES) and _edits_graphs(owner) else _NO_GRAPH
    result = str(signature.return_annotation)
    if not (_RESULTS.search(result) or _VAGUE_RESULTS.search(result)):
        return "it returns neither a graph, a flag nor a count"
    looks_like_a_query = _QUERIES.match(name) or not _RESULTS.search(result)
    return _NO_EDIT if looks_like_a_query and not _edits_graphs(owner) else ""


def _is_a_step_of_another(name: str, module: ModuleType) -> bool:
    functions = [node for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.FunctionDef)]
    callers = [node for node in functions if node.name != name]
    return any(isinstance(node, ast.Name) and node.id == name for caller in callers for node in ast.walk(caller))


def _against_a_function(name: str, fn: Any, module: ModuleType) -> str:
    shown = (inspect.isfunction(fn) and wrapped_by(fn)) or fn
    if reason := _against_its_signature(name, shown, fn):
        return reason
    needs_more = "it needs arguments besides a graph"
    try:
        form = form_of(fn, host=host_of([fn]))
    except UsageError:
        return needs_more
    if form.inputs and not any("inputs" in parameter for parameter in list(signature_of(shown).parameters)[1:2]):
        return needs_more
    # A user's pipeline calls its passes. In a library, what the module's own pass calls is a part of that pass.
    is_a_step = not name.endswith("pass") and is_installed(module.__file__) and _is_a_step_of_another(name, module)
    return "another function of its module calls it" * is_a_step


def _against_a_class(cls: type, every_class: list[type]) -> str:
    if overridden(host := host_of([cls]), "run") and overridden(host, "claims"):
        return "it is a base class" * (inspect.isabstract(cls) or any(cls in other.__bases__ for other in every_class))
    if (method := entry_of(cls)) is None or not inspect.isfunction(entry := getattr(cls, method or "__call__")):
        return "it has no method that runs a pass"
    does_something = any(inspect.isfunction(held) and name != "__init__" for name, held in vars(cls).items())
    if inspect.isabstract(cls) or (not does_something and any(cls in other.__mro__[1:] for other in every_class)):
        return "it is a base class"
    return _against_its_signature("", entry, cls, skipped=1)


def _against(name: str, value: Any, module: ModuleType, every_class: list[type]) -> str | None:
    """None for what is neither a pass nor one of the module's own functions and classes."""
    if isinstance(value, Subject) or type(value).__name__ == "PatternMatcherPass":
        return ""
    if isinstance(value, type) or inspect.isfunction(value):
        home = vars(inspect.getmodule(value) or module)
        # What a factory or a decorator has made belongs to the module that holds it.
        is_own = value.__module__ == module.__name__ if home.get(value.__name__) is value else None
        if is_own is False or (is_own and value.__name__ != name) or (not is_own and is_installed(module.__file__)):
            return None
        if isinstance(value, type):
            return _against_a_class(value, every_class) if value.__module__ == module.__name__ else None
        return _against_a_function(name, value, module)
    is_a_setup = isinstance(value, partial) and not isinstance(value.func, type)
    cls: Any = value.func if isinstance(value, partial) else type(value)
    if _against_a_function(name, value, module) if is_a_setup else _against_a_class(cls, []):
        return None
    return "it is an instance of a library's pass" * is_installed(module.__file__)


def names_in(module: ModuleType, every_class: list[type]) -> Iterator[tuple[str, str]]:
    """Each with the reason to leave it out. A pass has none."""
    for name, value in list(vars(module).items()):
        reason = None if name.startswith("__") else _against(name, value, module, every_class)
        if not name.startswith("_"):
            yield from [(name, reason)] if reason is not None else []
        elif reason == "":
            yield name, "its name is private"


def names_in_source(file: Path) -> list[str]:
    """The passes of a module that can't be imported, going by their base classes and their parameters."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return []
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and not _QUERIES.match(node.name)]
    names = [node.name for node in classes if any("Pass" in ast.unparse(base) for base in node.bases)]
    names += [node.name for node in functions if [each.arg in _GRAPH_NAMES for each in node.args.args] == [True]]
    return [name for name in names if not name.startswith("_")]
