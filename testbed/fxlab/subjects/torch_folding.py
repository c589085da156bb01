"""PyTorch's constant folders. Reproducers embed these adapters, so each imports what it needs."""

from typing import Any

import torch


def with_quantization_ops(fold: Any, *args: Any) -> Any:
    """Export's folder looks up operators that torch doesn't register, and raises without them."""
    from unittest import mock

    import torch.ao.quantization.fx._decomposed

    if hasattr(torch.ops.pt2e_quant, "dequantize_affine"):
        return fold(*args)
    with mock.patch.object(torch.ops.pt2e_quant, "dequantize_affine", object(), create=True):
        return fold(*args)


def export_constant_fold(gm: torch.fx.GraphModule) -> None:
    from torch._export.passes.constant_folding import constant_fold

    with_quantization_ops(constant_fold, gm)


def unpatched_constant_fold(gm: torch.fx.GraphModule) -> None:
    """Export's folder as a user meets it, with no stand-in."""
    import torch.ao.quantization.fx._decomposed  # noqa: F401
    from torch._export.passes.constant_folding import constant_fold

    constant_fold(gm)


def constrained_constant_fold(gm: torch.fx.GraphModule) -> None:
    """Folds every other node, and insists that the rest stay."""
    from torch._export.passes.constant_folding import constant_fold

    allowed = set(list(gm.graph.nodes)[::2])
    names = {node.name for node in allowed}
    for node in gm.graph.nodes:
        node.meta["fxlab_name"] = node.name if node.op.startswith("call") else None
    with_quantization_ops(constant_fold, gm, allowed.__contains__)
    folded = {node.meta.get("fxlab_name") for node in gm.graph.find_nodes(op="get_attr")} - {None}
    for node in gm.graph.nodes:
        node.meta.pop("fxlab_name", None)
    assert folded <= names, f"folded {folded - names}, which constraint_fn refused"


def constant_graph(gm: torch.fx.GraphModule) -> None:
    """Runs the graph from `run_and_get_constant_graph`, and puts its results in place of the nodes that it copied."""
    from torch._export.passes.constant_folding import run_and_get_constant_graph

    constants = with_quantization_ops(run_and_get_constant_graph, gm)
    nodes = {node.name: node for node in gm.graph.nodes}
    with torch.no_grad():
        values = constants()
    for index, (source, value) in enumerate(zip(constants.graph.output_node().args[0], values)):
        if source.op != "get_attr":
            gm.register_buffer(f"constant_result{index}", value)
            with gm.graph.inserting_before(nodes[source.name]):
                nodes[source.name].replace_all_uses_with(gm.graph.get_attr(f"constant_result{index}"))
