"""Rewrites in-place operators as out-of-place ones, wherever nothing else can see the write."""

import functools
import operator

import torch
from torch import fx

from fxlab.tracing._tracer import runtime

# These may return their argument or a view of it, although their ATen schemas don't say so.
_UNDECLARED_VIEWS = frozenset(
    {"type_as", "sum_to_size", "einsum", "broadcast_tensors", "meshgrid", "to_dense", "dequantize", "data", "pad"}
    | {"atleast_1d", "atleast_2d", "atleast_3d", "cartesian_prod", "conj_physical", "unsafe_split", "unsafe_chunk"}
)
_READERS = (runtime.guard, runtime.guard_item, runtime.describe, runtime.truth, runtime.outplace)
_METADATA = ("shape", "dtype", "device", "ndim")


def _name(node: fx.Node) -> str:
    return node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")


@functools.cache
def _overloads(name: str) -> list[torch._ops.OpOverload]:
    packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    overloads = (getattr(packet, overload) for overload in packet.overloads())
    return [
        overload
        for overload in overloads
        if not any(argument.is_out for argument in overload._schema.arguments)
        and torch._C._dispatch_has_kernel(overload.name())
    ]


def _never_aliases(node: fx.Node, views: set[fx.Node]) -> bool:
    """Whether, on every input, the node's result has memory of its own and the node keeps no hold on its arguments."""
    if node in views or node.op not in ("call_function", "call_method"):
        return False
    if node.target is getattr:
        return node.args[1] in _METADATA
    if node.target is operator.getitem:
        return isinstance(node.args[1], (tuple, list, fx.Node))  # not an element of a call's results
    name = _name(node)
    if node.target in _READERS or name in ("size", "dim", "numel", "__rsub__", "__rdiv__", "__rpow__"):
        return True
    overloads = _overloads(name)
    is_torchs = node.op == "call_method" or (getattr(node.target, "__module__", None) or "").startswith("torch")
    return (
        is_torchs
        and bool(overloads)
        and name not in _UNDECLARED_VIEWS
        and "dropout" not in name
        and not any(result.alias_info for overload in overloads for result in overload._schema.returns)
    )


def _in_place_method(node: fx.Node) -> str | None:
    name = _name(node)
    if node.target is operator.setitem:
        return "__setitem__"
    if node.op == "call_method" and name in ("__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__"):
        return name
    is_method = node.op == "call_method" or node.target is getattr(torch, name, None)
    if not is_method or not name.endswith("_") or name.endswith("__") or not hasattr(torch.Tensor, name):
        return None
    overloads = _overloads(name)
    changes_data = (
        overloads and name != "requires_grad_" and not any(torch.Tag.inplace_view in op.tags for op in overloads)
    )
    return name if changes_data else None


def _has_twin(method: str) -> bool:
    """Pointwise operators alone give the same layout and, after a cast, the same values either way."""
    twin = method[:-1]
    pointwise = any(torch.Tag.pointwise in overload.tags for overload in _overloads(method))
    return pointwise and hasattr(torch.Tensor, twin) and twin not in ("masked_fill", "conj_physical", "polygamma")


def make_outplace(graph: fx.Graph, views: set[fx.Node]) -> None:
    """A write to an input, to state, or to memory that has a view stays as it is: someone can see it."""
    private: set[fx.Node] = set()
    open_modes = 0
    position = {node: index for index, node in enumerate(graph.nodes)}
    for node in list(graph.nodes):
        open_modes += (node.target is runtime.enter_mode) - (node.target is runtime.exit_mode)
        written = node.args[0] if node.args else None
        # Under no_grad an in-place result keeps its history, and an out-of-place one doesn't.
        if (
            isinstance(written, fx.Node)
            and written in private
            and not open_modes
            and (result := _rewrite(node, written))
        ):
            position[result] = position[node]
            for user in list(written.users):
                if position.get(user, -1) > position[node]:
                    user.replace_input_with(written, result)
            private.add(result)
        elif _never_aliases(node, views):
            private.add(node)
        else:
            private.difference_update(node.all_input_nodes)


def _rewrite(node: fx.Node, written: fx.Node) -> fx.Node | None:
    if node.kwargs.get("inplace") is True:
        node.update_kwarg("inplace", False)
        return node
    method = _in_place_method(node)
    if method is None:
        return None
    graph = node.graph
    with graph.inserting_before(node):
        if _has_twin(method):
            twin = graph.call_method(method[:-1], node.args, node.kwargs)
            twin.meta.update(node.meta)
            result = graph.call_method("type_as", (twin, written))
        else:
            result = graph.call_function(runtime.outplace, (method, *node.args), node.kwargs)
    result.meta.update(node.meta)
    node.replace_all_uses_with(result)
    graph.erase_node(node)
    return result
