"""Executing a program's source."""

import linecache
import operator
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from types import ModuleType
from typing import Any

import torch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from fxgen.program import contents
from fxgen.program.emission import graph_source
from fxgen.program.records import ProgramData
from fxgen.program.rendering import classes, imports

_serial = count()
_registered: deque[str] = deque()
_TORCH_COND = torch.cond


def quick_cond(pred: Any, true_fn: Any, false_fn: Any, operands: tuple[Any, ...]) -> Any:
    """`torch.cond`, but a plain `if` when nothing is capturing or watching the call.

    Torch's eager one compiles both branches, which takes from 30 ms to seconds: Hypothesis calls such a test flaky.
    """
    unwatched = (
        not torch.compiler.is_compiling()
        and torch.cond is _TORCH_COND
        and type(pred) is torch.Tensor
        and not (torch.overrides.has_torch_function((pred, *operands)) or is_in_torch_dispatch_mode())
        and not (torch.jit.is_tracing() or torch._C._are_functorch_transforms_active())
    )
    if unwatched:
        return (true_fn if pred else false_fn)(*operands)
    return torch.cond(pred, true_fn, false_fn, operands)


@lru_cache(maxsize=32)
def base_namespace(import_lines: str) -> dict[str, Any]:
    helpers = {"tensor": contents.tensor, "layer": contents.layer, "quick_cond": quick_cond}
    namespace = {"__name__": "fxgen_program", "operator": operator, **helpers}
    exec(import_lines, namespace)
    # Dynamo finds the globals of a function that it inlines, such as a branch, by importing the function's module.
    vars(sys.modules.setdefault("fxgen_program", ModuleType("fxgen_program"))).update(namespace)
    return namespace


def execute(program: ProgramData, device: str) -> dict[str, Any]:
    """The globals that the program's source leaves, `Net` among them."""
    source, filename = classes(program, device), f"<program {next(_serial)}>"
    # Tracebacks and tracers show source lines; only recent programs keep theirs, so memory stays flat.
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    _registered.append(filename)
    if len(_registered) > 256:
        linecache.cache.pop(_registered.popleft(), None)
    namespace = dict(base_namespace(imports(program)))
    exec(compile(source.replace("torch.cond(", "quick_cond("), filename, "exec"), namespace)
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


@contextmanager
def plain_cond() -> Iterator[None]:
    """Runs `torch.cond` as the `if` that it is documented to be. Torch's eager one compiles both branches first."""
    original = torch.cond
    torch.cond = lambda pred, true_fn, false_fn, operands=(): (true_fn if pred else false_fn)(*operands)  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.cond = original
