"""A second run of the pass changes nothing."""

from collections.abc import Iterator
from typing import Any

import torch

from fxlab.oracles.mismatch import Check, Mismatch, Symptom
from fxlab.oracles.sides import Rewrite


def structure_of(graph: Any) -> list[Any]:
    """The nodes of a module or an exported program, those of its subgraphs included, without their names."""
    root = graph.graph_module if isinstance(graph, torch.export.ExportedProgram) else graph
    modules = root.modules() if isinstance(root, torch.nn.Module) else ()
    nodes = [node for module in modules if isinstance(module, torch.fx.GraphModule) for node in module.graph.nodes]
    position: dict[Any, Any] = {node: f"%{index}" for index, node in enumerate(nodes)}
    return [(n.op, str(n.target), str(torch.fx.node.map_arg((n.args, n.kwargs), position.get))) for n in nodes]


def check(rewrite: Rewrite) -> Iterator[Mismatch]:
    if rewrite.touched and (once := structure_of(rewrite.target)) and structure_of(rewrite.run_again()) != once:
        message = "a second run of the pass changes the graph again"
        source = f"once = structure_of(gm)\nassert structure_of(transform(gm, inputs)) == once, {message!r}"
        yield Mismatch("idempotence", Symptom.NOT_IDEMPOTENT, message, Check(source, (structure_of,)))
