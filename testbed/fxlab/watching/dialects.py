"""Which IR a graph is in, going by its operators, its metadata and who is calling the pass."""

from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from fxlab.plugins import dialect_of


def _under_torch_compile(given: Any, placeholders: list[fx.Node]) -> str:
    """Inductor gives its custom passes a bare graph, and a backend gets a GraphModule."""
    if not any("val" in node.meta for node in placeholders):
        return "pre-grad" if isinstance(given, fx.Graph) else "dynamo"
    kinds = {node.name.partition("_")[0] for node in placeholders}
    # A backward graph has both kinds too, but takes them one by one.
    is_joint = {"primals", "tangents"} <= kinds and type(
        getattr(given, "graph", given)._codegen
    ) is not fx.graph.CodeGen
    return "joint" if is_joint else "post-grad"


def ir_of(given: Any) -> str:
    graph = getattr(given, "graph", given)
    placeholders = list(graph.find_nodes(op="placeholder"))
    operators = [node.target for node in graph.nodes if isinstance(node.target, torch._ops.OperatorBase)]
    if host := next(filter(None, (dialect_of(node.target) for node in graph.nodes)), None):
        return str(host.own_irs[0])
    if torch._guards.CompileContext.try_get() and not torch.compiler.is_exporting():
        return _under_torch_compile(given, placeholders)
    if any("auto_functionalized" in str(operator) for operator in operators):
        return "core"
    if isinstance(given, ExportedProgram):
        aten = [op for op in operators if str(op).startswith("aten.") and "_assert" not in str(op)]
        return "core" if given.dialect == "ATEN" and all(torch.Tag.core in op.tags for op in aten) else "export"  # type: ignore[attr-defined]
    known = {key for node in placeholders for key in node.meta}
    return "export" if operators and "val" in known else "dynamo" if "example_value" in known else "fx"
