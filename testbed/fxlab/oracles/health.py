"""Whether a graph is fit for the next pass: it lints, deep-copies, and its `meta["val"]` is true."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import fx

from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.interpreting import each_value
from fxlab.oracles.mismatch import Check, Mismatch, Symptom, rerun
from fxlab.oracles.observation import named_leaves
from fxlab.oracles.sides import Rewrite
from fxlab.timing import timed


def stale_meta(gm: torch.fx.GraphModule, inputs: Sequence[Any]) -> str | None:
    problems = []

    def visit(node: torch.fx.Node, value: Any) -> None:
        real = dict(named_leaves(value))
        for path, recorded in named_leaves(node.meta.get("val")):
            if not isinstance(recorded, torch.Tensor) or not isinstance(actual := real.get(path), torch.Tensor):
                continue
            # A size that depends on data has no hint, and stands for any.
            shape = [size.node.hint if isinstance(size, torch.SymInt) else size for size in recorded.shape]
            fits = len(shape) == actual.dim() and all(size in (None, true) for size, true in zip(shape, actual.shape))
            if not fits or recorded.dtype != actual.dtype:
                said, given = f"{recorded.dtype}{shape}", f"{actual.dtype}{list(actual.shape)}"
                problems.append(f'meta["val"]{path} of {node.name} is {said}, but the node gives {given}')

    with torch.no_grad():
        each_value(gm, inputs, visit)
    return problems[0] if problems else None


def run_a_copy(gm: torch.fx.GraphModule, inputs: Sequence[Any] | None) -> None:
    twin = copy.deepcopy(gm)
    if inputs is not None:
        with torch.no_grad():
            twin(*inputs)


def lint(gm: Any) -> Mismatch | None:
    try:
        if isinstance(gm, fx.GraphModule):
            gm.graph.lint()
    except Exception as error:
        return from_exception("health", Symptom.LINT, "the graph fails lint:", error)
    return None


def verify(program: Any) -> None:
    program.validate()


def unverified(program: Any) -> Mismatch | None:
    try:
        verify(program)
    except Exception as error:
        in_script = Check("verify(gm)", (verify,))
        return from_exception("health", Symptom.UNVERIFIED, "the result fails its verifier:", error, in_script)
    return None


def _runs(gm: fx.GraphModule, inputs: Sequence[Any] | None) -> bool:
    with suppress(Exception), torch.no_grad():
        if inputs is not None:
            gm(*inputs)
        return True
    return False


def faults(gm: Any, inputs: Callable[[], Sequence[Any] | None]) -> Iterator[Mismatch]:
    """`inputs` gives fresh values for the placeholders. A graph that doesn't run is for the other oracles to report."""
    if not isinstance(gm, fx.GraphModule):
        return
    try:
        with timed("runs"):
            run_a_copy(gm, inputs())
    except Exception as error:
        if _runs(gm, inputs()):
            in_script = Check(f"run_a_copy(graph, {'None' if inputs() is None else 'inputs'})", (run_a_copy,))
            yield from_exception("health", Symptom.UNCOPYABLE, "a deep copy of the graph fails:", error, in_script)
    problem = None
    if any("val" in node.meta for node in gm.graph.nodes) and (values := inputs()) is not None:
        with suppress(Exception), timed("runs"):
            problem = stale_meta(gm, values)
    if problem:
        yield Mismatch("health", Symptom.STALE_META, problem, rerun(stale_meta, "graph", "inputs"), origin="stale meta")


def _faults_of(rewrite: Rewrite) -> list[Mismatch]:
    with rewrite.runnable.restored():
        return list(faults(rewrite.module, rewrite.example_inputs))


def check(rewrite: Rewrite) -> Iterator[Mismatch]:
    if rewrite.touched and (found := _faults_of(rewrite)):
        inherited = {fault.origin for fault in _faults_of(rewrite.untouched)}
        yield from (fault for fault in found if fault.origin not in inherited)
