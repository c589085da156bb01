"""Whether a graph is fit for the next pass: it lints, deep-copies, and the shapes on its nodes are true."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from torch import fx

from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.metadata import metadata_faults, recorded_inputs, records_in
from fxlab.oracles.mismatch import Check, Mismatch, Symptom, rerun
from fxlab.oracles.sides import Rewrite
from fxlab.timing import timed

_OTHER_SIZES = 3


def stale_meta(gm: torch.fx.GraphModule, inputs: Sequence[Any], given: Any = None, layouts: bool = False) -> Any:
    """Reads each `val`, and each `tensor_meta` that isn't among those `given` to the pass.

    A rewrite is free to change how an intermediate tensor lies in memory, so strides count only with `layouts`.
    """
    old = set(map(id, given or ()))

    def held(node: torch.fx.Node, key: str) -> bool:
        return key == "val" or (given is not None and id(node.meta[key]) not in old)

    fields = ("shape", "size", "dtype", "value", "binding", *("stride", "memory_format") * layouts)
    with torch.no_grad():
        return next((wrong for wrong in metadata_faults(gm, inputs, held) if wrong.field in fields), None)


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


def _stale(gm: fx.GraphModule, inputs: Sequence[Any], source: str, given: Any, layouts: bool) -> Iterator[Mismatch]:
    wrong = None
    with suppress(Exception), timed("runs"):
        wrong = stale_meta(gm, inputs, given, layouts)
    if wrong:
        noted = "given = records_in(getattr(gm, 'graph_module', gm))"
        in_script = rerun(stale_meta, "graph", source, "given", str(layouts), before=noted, uses=(records_in,))
        origin = "stale strides" if wrong.field in ("stride", "memory_format") else "stale meta"
        yield Mismatch("health", Symptom.STALE_META, str(wrong), in_script, origin=origin, details=wrong)


def faults(
    gm: Any, inputs: Callable[[], Sequence[Any] | None], given: Any = None, layouts: bool = False
) -> Iterator[Mismatch]:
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
    if records_in(gm) and (values := inputs()) is not None:
        yield from _stale(gm, values, "inputs", given, layouts)


def _only_annotates(rewrite: Rewrite) -> bool:
    """Whether the pass wrote shapes and did nothing else, as a propagator does."""
    if rewrite.changed or not isinstance(rewrite.module, fx.GraphModule):
        return False
    return not set(map(id, records_in(rewrite.module))) <= set(map(id, rewrite.given_metadata))


def _faults_of(rewrite: Rewrite, given: Any, annotates: bool) -> list[Mismatch]:
    gm = rewrite.module
    with rewrite.runnable.restored():
        found = list(faults(gm, rewrite.example_inputs, given, annotates))
    if annotates and rewrite.example_inputs() is not None and (recorded := recorded_inputs(gm)).shape_env:
        admitted = (
            call for call in rewrite.other_sizes() if recorded.admits(call[0]) and rewrite.admission.admits(call[0])
        )
        for inputs, source in islice(admitted, _OTHER_SIZES):
            with rewrite.runnable.restored():
                found += _stale(gm, inputs, source, given, annotates)
    return found


def check(rewrite: Rewrite) -> Iterator[Mismatch]:
    annotates = rewrite.touched and _only_annotates(rewrite)
    if rewrite.touched and (found := _faults_of(rewrite, rewrite.given_metadata, annotates)):
        inherited = {fault.origin for fault in _faults_of(rewrite.untouched, None, annotates)}
        yield from (fault for fault in found if fault.origin not in inherited)
