"""Graphs as earlier passes leave them. In a real pipeline, a pass seldom gets a graph straight from a capture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from fxgen import Program
from fxlab.judge.form import Form
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity

FOLDED, DEDUPLICATED, AGAIN = "folded", "deduplicated", "again"  # findings store these names
REUSED = "reused"  # it is the pass that is not new, and `subjects/reuse.py` judges that
_TOLD = {
    FOLDED: "once constants have been folded",
    DEDUPLICATED: "once repeated calls have been merged",
    AGAIN: "on a graph that has been through the pass once",
}


# Reproducers embed these three functions, so they may use only torch.
def is_pure_call(node: torch.fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    if schema is None or not isinstance(node.meta.get("val"), torch.Tensor):
        return False
    is_returned = any(user.op == "output" for user in node.users)
    draws = torch.Tag.nondeterministic_seeded in node.target.tags  # type: ignore[union-attr]
    return not (is_returned or draws or schema.is_mutable)


def fold_weights(target: Any) -> None:
    """Puts a constant in place of each call that reads only weights."""
    program = target if isinstance(target, torch.export.ExportedProgram) else None
    gm = program.graph_module if program else target
    graph, specs = gm.graph, program.graph_signature.input_specs if program else []
    held = program.state_dict | program.constants if program else {}
    values = {node: held[spec.target] for node, spec in zip(graph.nodes, specs) if spec.target in held}
    for node in graph.find_nodes(op="get_attr"):
        owner, _, name = node.target.rpartition(".")
        values[node] = getattr(gm.get_submodule(owner), name)
    for node in list(graph.nodes):
        if not (is_pure_call(node) and node.all_input_nodes and set(node.all_input_nodes) <= values.keys()):
            continue
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.get)
        name, value = f"folded_{node.name}", node.target(*args, **kwargs).detach().contiguous().clone()
        if program:
            kinds = torch.export.graph_signature
            position = next(at for at, spec in enumerate(specs) if spec.kind == kinds.InputKind.USER_INPUT)
            with graph.inserting_before(list(graph.nodes)[position]):
                constant = graph.placeholder(name)
            specs.insert(position, kinds.InputSpec(kinds.InputKind.CONSTANT_TENSOR, kinds.TensorArgument(name), name))
            program.constants[name] = value
        else:
            gm.register_buffer(name, value)
            with graph.inserting_before(node):
                constant = graph.get_attr(name)
        constant.meta["val"], values[constant] = node.meta["val"].contiguous(), value
        node.replace_all_uses_with(constant)
        graph.erase_node(node)


def merge_repeated_calls(target: Any) -> None:
    first: dict[str, torch.fx.Node] = {}
    for node in list(target.graph.nodes):
        if is_pure_call(node) and first.setdefault(key := f"{node.target}{node.args}{node.kwargs}", node) is not node:
            node.replace_all_uses_with(first[key])
            target.graph.erase_node(node)


def way_named(name: Any) -> str:
    """For a stored finding. Raises ValueError."""
    if name not in ("", REUSED, *_TOLD):
        raise ValueError(f"its graph was prepared in an unknown way, {name!r}")
    return str(name)


def ways_for(program: Program, forms: Sequence[Form]) -> list[str]:
    """Those that could change this program's graph, and would leave it right."""
    if program.training or any(step.writes is not None for step in program.steps):
        return []
    could = {
        FOLDED: any(leaf.kind != "input" for leaf in program.leaves),
        DEDUPLICATED: len({step.op for step in program.steps}) < len(program),
        AGAIN: not any(form.inputs for form in forms),
    }
    return [way for way in could if could[way]]


def earlier_forms(way: str, forms: Sequence[Form], lifted: bool) -> list[Form]:
    """The passes that run between the set-up and the subject's own `forms`."""
    if way in ("", AGAIN, REUSED):
        return list(forms) * (way == AGAIN)
    fn = {FOLDED: fold_weights, DEDUPLICATED: merge_repeated_calls}[way]
    return [Form(fn, "exported" if lifted else "gm", declared=True)]


def as_told(way: str, verdict: Verdict) -> Verdict:
    """The verdict on a graph that was prepared in this way."""
    if not (way in _TOLD and verdict.mismatch):
        return verdict
    # A lowering may well refuse its own result. Only a wrong answer is a defect for certain.
    if way == AGAIN and verdict.mismatch.severity is not Severity.SILENT and not verdict.poisoned:
        return Verdict(Status.SKIPPED, "the pass doesn't take its own result", seconds=verdict.seconds)
    return replace(verdict, mismatch=replace(verdict.mismatch, message=f"{_TOLD[way]}, {verdict.mismatch.message}"))
