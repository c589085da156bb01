"""The tables of patterns, and the pattern graphs, that a pass holds or uses."""

import inspect
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from itertools import product
from types import CodeType, FunctionType, ModuleType
from typing import Any
from unittest import mock

from torch import fx
from torch.fx.passes.utils.matcher_utils import SubgraphMatcher

from fxlab.irs.export import EXPORT
from fxlab.judge import applying
from fxlab.judge.trial import quiet
from fxlab.oracles.interpreting import generators_put_back
from fxlab.oracles.settings import put_back, settings_of_torch
from fxlab.scripts.spelling import closure_of, is_installed
from fxlab.search.fixed_programs import plain_program
from fxlab.subjects.hints import code_objects
from fxlab.subjects.subject import Subject

_MATCHER_MODULE = "torch._inductor.pattern_matcher"
_TELLING_NAMES = ("replace_pattern", "SubgraphMatcher", "PatternMatcherPass", "torch._inductor.fx_passes")
_DEEPEST, _MOST_OBJECTS, _MOST_ITEMS = 6, 600, 50


def _names_in(code: CodeType) -> list[str]:
    return [name for each in code_objects(code) for name in each.co_names]


def _package_of(value: Any) -> str:
    """A project's own modules are all one package. So is each package of torch, such as `torch._inductor`."""
    name = str((value if isinstance(value, type | FunctionType) else type(value)).__module__)
    if not is_installed(getattr(sys.modules.get(name), "__file__", name)):
        return "fxlab" if name.startswith(("fxlab.", "fxgen.")) else ""
    return ".".join(name.split(".")[: 1 + name.startswith("torch.")])


def _held_by(value: Any, packages: set[str]) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if isinstance(value, list | tuple | dict):
        return list(value.values() if isinstance(value, dict) else value)[:_MOST_ITEMS]
    if isinstance(value, ModuleType) or _package_of(value) not in packages:
        return [value.__wrapped__] if isinstance(value, FunctionType) and hasattr(value, "__wrapped__") else []
    if isinstance(value, FunctionType):
        names = dict.fromkeys(_names_in(value.__code__))
        named = [value.__globals__[name] for name in names if name in value.__globals__]
        modules = [vars(item) for item in named if isinstance(item, ModuleType)]
        return [
            *named,
            *closure_of(value).values(),
            *(held[name] for held in modules for name in names if name in held),
        ]
    owners = value.__bases__ if isinstance(value, type) else [type(value)]
    return [*getattr(value, "__dict__", {}).values(), *owners]


def _is_table(value: Any) -> bool:
    return _MATCHER_MODULE in sys.modules and isinstance(value, sys.modules[_MATCHER_MODULE].PatternMatcherPass)


def _reachable(passes: list[Any]) -> Iterator[Any]:
    """What the passes hold and name, as far as their own packages go."""
    roots = [getattr(given, "__self__", getattr(given, "func", given)) for given in passes]
    packages = {"", *(_package_of(root) for root in roots if not _is_table(root))} - {"builtins", "fxlab"}
    pending, seen = deque((given, 0) for given in passes), set[int]()
    while pending and len(seen) < _MOST_OBJECTS:
        value, depth = pending.popleft()
        if id(value) in seen or isinstance(value, str | int | float | None):
            continue
        seen.add(id(value))
        yield value
        if depth < _DEEPEST and not (_is_table(value) and type(value).__module__ == _MATCHER_MODULE):
            pending += [(item, depth + 1) for item in _held_by(value, packages)]


def _tells(value: Any) -> bool:
    names = _names_in(value.__code__) if isinstance(value, FunctionType) else ()
    return _is_table(value) or any(name.startswith(_TELLING_NAMES) for name in names)


def _seen_in_a_run(subject: Subject) -> list[Any]:
    """The matchers that the pass uses on a plain graph. Some are built only then."""
    seen = []

    def observe(owner: type, name: str) -> Any:
        original = getattr(owner, name)
        return mock.patch.object(owner, name, lambda self, *a, **k: seen.append(self) or original(self, *a, **k))  # type: ignore[func-returns-value]

    settings = settings_of_torch()
    with ExitStack() as stack, quiet(), warnings.catch_warnings(action="ignore"), generators_put_back():
        stack.callback(put_back, settings)
        stack.enter_context(observe(SubgraphMatcher, "match"))
        if _MATCHER_MODULE in sys.modules or subject.ir.hosted:
            stack.enter_context(observe(import_module(_MATCHER_MODULE).PatternMatcherPass, "apply"))
        # A pass of two stages tells them apart by their metadata, and has a table for each.
        for form, is_pre_grad in product(subject.forms, {False, "pre-grad" in subject.contract.irs}):
            captured = (EXPORT.sketch or EXPORT).capture(plain_program(), "cpu", form.needs_program)
            for node in captured.graph.graph.nodes if is_pre_grad else ():
                node.meta["example_value"] = node.meta.pop("val", None)
            with suppress(Exception, SystemExit):  # the search will meet it again, and say so
                applying.apply(form, captured.graph, captured.inputs)
    return seen


def declarations_of(subject: Subject) -> tuple[list[Any], list[fx.Graph]]:
    """Its PatternMatcherPasses, and its pattern graphs. The pass is run only if its code shows a sign of them."""
    held = list(_reachable(list(subject.passes)))
    if subject.has_patterns or any(map(_tells, held)):
        held += _seen_in_a_run(subject)
    graphs = {str(value.pattern): value.pattern for value in held if isinstance(value, SubgraphMatcher)}
    return list({id(value): value for value in held if _is_table(value)}.values()), list(graphs.values())
