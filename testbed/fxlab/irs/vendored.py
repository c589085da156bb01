"""Graphs of a package's own copy of FX. The pass gets the package's graph, and fxlab looks at a twin in torch's FX."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import fx

_ORIGINALS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def is_vendored(value: Any) -> bool:
    graph = getattr(value, "graph", None) if isinstance(value, torch.nn.Module) else None
    return not isinstance(value, fx.GraphModule) and hasattr(graph, "erase_node") and hasattr(value, "recompile")


def twin_of(value: Any) -> Any:
    """It shares the original's layers and weights. Anything but a vendored GraphModule stands for itself."""
    if not is_vendored(value):
        return value
    graph, nodes = fx.Graph(), dict[int, fx.Node]()

    def converted(item: Any) -> Any:
        return fx.node.map_aggregate(item, lambda leaf: nodes.get(id(leaf), leaf))

    for node in value.graph.nodes:
        twin = graph.create_node(node.op, node.target, converted(node.args), converted(node.kwargs), node.name)
        twin.meta, nodes[id(node)] = dict(getattr(node, "meta", {})), twin
    _ORIGINALS[gm := fx.GraphModule(value, graph)] = value
    return gm


def original_of(target: Any) -> Any:
    return _ORIGINALS.get(target, target) if isinstance(target, fx.GraphModule) else target
