"""Executing a program's source."""

import linecache
import operator
import sys
import warnings
from collections import deque
from functools import lru_cache
from itertools import count
from types import ModuleType
from typing import Any

import torch

from fxgen.program import contents
from fxgen.program.classes import ClassWriter
from fxgen.program.control_flow import QUICK, QUICK_FUNCTIONS
from fxgen.program.control_flow import plain_cond as plain_cond
from fxgen.program.emission import graph_source
from fxgen.program.records import ProgramData
from fxgen.program.rendering import PARTS, imports

_serial = count()
_registered: deque[str] = deque()


@lru_cache(maxsize=32)
def base_namespace(import_lines: str) -> dict[str, Any]:
    helpers = {"tensor": contents.tensor, "layer": contents.layer, **PARTS, **QUICK_FUNCTIONS}
    namespace = {"__name__": "fxgen_program", "operator": operator, **helpers}
    exec(import_lines, namespace)
    # Dynamo finds the globals of a function that it inlines, such as a branch, by importing the function's module.
    vars(sys.modules.setdefault("fxgen_program", ModuleType("fxgen_program"))).update(namespace)
    return namespace


def execute(program: ProgramData, device: str) -> dict[str, Any]:
    """The globals that the program's source leaves, `Net` among them."""
    source, filename = ClassWriter(program, device).source, f"<program {next(_serial)}>"
    # Tracebacks and tracers show source lines; only recent programs keep theirs, so memory stays flat.
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    _registered.append(filename)
    if len(_registered) > 256:
        linecache.cache.pop(_registered.popleft(), None)
    namespace = dict(base_namespace(imports(program)))
    for path, name in QUICK.items():
        source = source.replace(f"{path}(", f"{name}(")
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def instantiate(program: ProgramData, namespace: dict[str, Any]) -> torch.nn.Module:
    if all(leaf.kind != "layer" for leaf in program.leaves):
        return namespace["Net"]()
    # Layer constructors draw from the global generator before their weights are overwritten.
    state = torch.get_rng_state()
    try:
        return namespace["Net"]()
    finally:
        torch.set_rng_state(state)


def emit(program: ProgramData, namespace: dict[str, Any], device: str) -> torch.fx.GraphModule:
    if "emit" not in namespace:
        exec(graph_source(program, device), namespace)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return namespace["emit"](instantiate(program, namespace))
