"""Makes the outline of a graph."""

from collections.abc import Collection
from typing import Any

import torch
from torch import fx

from fxlab.judge.outline import GraphOutline, OutlinedNode
from fxlab.oracles.metadata import target_name

MOST_NODES = 40
_LONGEST_TEXT = 300


def _target(gm: fx.GraphModule, node: fx.Node) -> str:
    name = target_name(gm, node) if node.op.startswith("call") else str(node.target)
    return name.removeprefix("aten.").removesuffix(".default")


def _type(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}[{', '.join(map(str, value.shape))}]"
    return str(value) if isinstance(value, torch.SymInt | torch.SymBool | torch.SymFloat) else ""


def _arguments(node: fx.Node) -> str:
    spelled = [*map(repr, node.args), *(f"{name}={value!r}" for name, value in node.kwargs.items())]
    return ", ".join(spelled)[:_LONGEST_TEXT]


def _nearest(nodes: list[fx.Node], marked: list[fx.Node]) -> set[fx.Node]:
    """The marked nodes, then their neighbours, and so on, for as long as there is room."""
    chosen = dict.fromkeys(marked)
    frontier = marked
    while frontier and len(chosen) < MOST_NODES:
        frontier = [near for node in frontier for near in (*node.all_input_nodes, *node.users) if near not in chosen]
        chosen |= dict.fromkeys(frontier)
    present = set(nodes)
    return set([node for node in chosen | dict.fromkeys(nodes) if node in present][:MOST_NODES])


def outline(gm: fx.GraphModule, changed: Collection[fx.Node] = (), diverging: str | None = None) -> GraphOutline:
    """`diverging` is a node's name."""
    # Export's check of the inputs reads them all, and has no bearing on a pass.
    nodes = [node for node in gm.graph.nodes if node.target != "_guards_fn"]
    marked = [node for node in nodes if node.name == diverging] + [node for node in nodes if node in changed]
    shown = _nearest(nodes, marked)
    outlined = [
        OutlinedNode(
            node.name, node.op, _target(gm, node), _arguments(node),
            _type(node.meta.get("val", node.meta.get("example_value"))), [x.name for x in node.all_input_nodes],
            changed=node in changed, diverges=node.name == diverging,
        )
        for node in nodes
        if node in shown
    ]  # fmt: skip
    return GraphOutline(outlined, len(nodes) - len(outlined))
