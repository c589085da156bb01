"""Running a sketch's joint graph under autograd."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx._lazy_graph_module import _LazyGraphModule


def _part(gm: fx.GraphModule, inputs: Iterable[fx.Node], nodes: Iterable[fx.Node], outputs: Any) -> fx.GraphModule:
    graph, copies = fx.Graph(), {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(fx.node.map_arg(tuple(outputs), copies.__getitem__))
    return _LazyGraphModule(gm, graph)


def partitioned(gm: fx.GraphModule, primal_count: int) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The forward graph gives the outputs, and then all that the backward graph takes before its tangents."""
    placeholders, results = gm.graph.find_nodes(op="placeholder"), gm.graph.output_node().args[0]
    outputs, gradients = results[:-primal_count], results[-primal_count:]  # type: ignore[index]
    calls = [node for node in gm.graph.nodes if node.op not in ("placeholder", "output")]
    forward = {*placeholders[:primal_count], *outputs}  # type: ignore[misc]
    for node in reversed(calls):
        if node in forward or node.meta.get("partitioner_tag") == "is_forward" or node.is_impure(impure_random=False):
            forward.update([node, *node.all_input_nodes])
    backward = [node for node in calls if node not in forward]
    read = [*(source for node in backward for source in node.all_input_nodes), *gradients]  # type: ignore[misc]
    saved = [node for node in dict.fromkeys(read) if node in forward]
    return (
        _part(gm, placeholders[:primal_count], (node for node in calls if node in forward), [*outputs, *saved]),  # type: ignore[misc]
        _part(gm, [*saved, *placeholders[primal_count:]], backward, gradients),
    )


class Trained(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, graphs: Sequence[Callable[..., Any]], count: int, differentiable: Sequence[int], *primals: Any
    ) -> Any:
        results = graphs[0](*primals)
        ctx.graph, ctx.saved, ctx.differentiable = graphs[1], results[count:], differentiable
        # Two outputs may be one tensor, and need a tangent each.
        outputs = [x.detach() for x in results[:count]]
        ctx.mark_non_differentiable(*(x for index, x in enumerate(outputs) if index not in differentiable))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *tangents: torch.Tensor) -> Any:
        return None, None, None, *ctx.graph(*ctx.saved, *(tangents[index].contiguous() for index in ctx.differentiable))
