"""Which IR a graph is in, going by its operators and its metadata."""

from typing import Any

import torch
from torch.export import ExportedProgram


def ir_of(given: Any) -> str:
    graph = getattr(given, "graph", given)
    targets = [node.target for node in graph.nodes]
    known = {key for node in graph.find_nodes(op="placeholder") for key in node.meta}
    aten = [target for target in targets if isinstance(target, torch._ops.OpOverload) and target.namespace == "aten"]
    if any(type(target).__name__ == "EdgeOpOverload" for target in targets):
        return "edge"
    if isinstance(given, ExportedProgram):
        computing = [target for target in aten if not target._opname.startswith("_assert")]
        is_core = given.dialect == "ATEN" and all(torch.Tag.core in target.tags for target in computing)
        return "core" if is_core else "export"
    if "val" in known and any(isinstance(target, torch._ops.OperatorBase) for target in targets):
        return "export"
    return "dynamo" if "example_value" in known else "fx"
