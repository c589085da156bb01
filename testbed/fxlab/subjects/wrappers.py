"""Finding the real pass behind a function that only calls it."""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from fxlab.scripts.spelling import scope_of
from fxlab.subjects.hints import code_objects, instructions_of, named_objects, touches_nodes
from fxlab.subjects.purpose import is_core

_DEEPEST = 3
# A pass gives these its patterns or its passes, and their lines are none of its own.
_TOOLS = ("torch.fx.subgraph_rewriter", "torch._inductor.pattern_matcher", "torch.fx.passes.utils", "fxlab.", "fxgen.")
_EDITS = re.compile(r"\.(replace_all_uses_with|erase_node|node_copy|create_node|call_operator)\(|\.(target|args) = ")


@cache
def _has_passes(module: str) -> bool:
    with suppress(KeyError, OSError, TypeError):
        is_general = is_core(module) or module.startswith(_TOOLS) or module.partition(".")[0] in sys.stdlib_module_names
        return not is_general and bool(_EDITS.search(inspect.getsource(sys.modules[module])))
    return False


def _branches(fn: Any) -> bool:
    names = [opname for code in code_objects(fn.__code__) for opname, _ in instructions_of(code)]
    return sum("JUMP" in name and "_IF_" in name for name in names) > names.count("WITH_EXCEPT_START")


def _callees(fn: Any) -> Iterator[Any]:
    scope = scope_of(fn)
    for code in code_objects(fn.__code__):
        steps = instructions_of(code)
        # It may import the pass only when it is called.
        modules = [sys.modules.get(module) for opname, module in steps if opname == "IMPORT_NAME"]
        names = [name for opname, name in steps if opname == "IMPORT_FROM"]
        imported = [vars(module).get(name) for module in modules if module for name in names]
        for value in (*named_objects(code, scope), *imported):
            for item in value if isinstance(value, list | tuple) else [value]:
                home = getattr(item.func if isinstance(item, partial) else item, "__module__", None)
                if item is not fn and (callable(item) or hasattr(item, "call")) and _has_passes(str(home)):
                    yield item


def real_passes(given: Any, depth: int = 0) -> list[Any]:
    """The pass itself, or else those that it calls. A wrapper that makes decisions of its own comes after them."""
    fn = given.func if isinstance(given, partial) else given
    fn = inspect.unwrap(fn, stop=touches_nodes) if inspect.isfunction(fn) else fn
    if not inspect.isfunction(fn) or touches_nodes(fn) or depth == _DEEPEST:
        return [given]
    inner = [real for callee in _callees(fn) for real in real_passes(callee, depth + 1)]
    return [*inner, *[given] * (not inner or _branches(fn))]
