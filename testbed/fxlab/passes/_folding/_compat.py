"""The private torch APIs that folding needs."""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

_set = object.__setattr__  # Node.__setattr__ files the node in the graph's lookup table again on every assignment


def has_kernel(op: OpOverload) -> bool:
    return torch._C._dispatch_has_kernel(op.name())


def is_marked_impure(target: Any) -> bool:
    """Whether `torch.fx.has_side_effect` was applied to the target."""
    return any(target is marked for marked in torch.fx.node._side_effectful_functions)


def is_declared_impure(op: OpOverload) -> bool:
    """Whether a custom operator has a registered effect, or anything else that FX counts as one."""
    return Graph().call_function(op).is_impure()


def redefine(node: Node, op: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Makes a node compute something else. Its users are not touched, so the cost doesn't depend on them."""
    table = node.graph._find_nodes_lookup_table
    table.remove(node)
    _set(node, "op", op)
    _set(node, "target", target)
    table.insert(node)
    node._update_args_kwargs(args, kwargs)


def set_arguments(node: Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    node._update_args_kwargs(args, kwargs)


def set_metadata(node: Node, meta: dict[str, Any]) -> None:
    _set(node, "meta", meta)


def erase(node: Node) -> None:
    """`Graph.erase_node`, at a fraction of the cost when no hook is listening."""
    graph = node.graph
    if node.users or getattr(graph.owning_module, "_erase_node_hooks", None):
        graph.erase_node(node)
        return
    graph._find_nodes_lookup_table.remove(node)
    node._remove_from_list()
    _set(node, "_erased", True)
    graph._len -= 1
    node._update_args_kwargs((), {})


def unerase(node: Node, successor: Node) -> None:
    """Puts an erased node back in front of `successor`, without its arguments."""
    _set(node, "_prev", node)
    _set(node, "_next", node)
    _set(node, "_erased", False)
    successor.prepend(node)
    node.graph._find_nodes_lookup_table.insert(node)
    node.graph._len += 1
