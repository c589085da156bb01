"""Passes that must respect shared storage and writes."""

from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import (
    aliases,
    can_forward,
    either_is_written,
    is_private,
    is_pure,
    is_written,
    last_read_at,
    layout_allows,
    sharing_is_visible,
    writes_between,
    written_by,
)
from benchmarks.power.rewriting import calls, constant, erase, forward, is_ordinary, producer, recompiled
from benchmarks.power.values import (
    attribute,
    is_tensor,
    same_dtype,
    same_shape,
)

aten = torch.ops.aten


def drop_clones(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """clone(x) -> x."""
    for node in calls(gm.graph, aten.clone.default):
        x = node.args[0]
        if (buggy or not sharing_is_visible(node, x)) and not either_is_written(node, x) and layout_allows(node, x):
            forward(node, x)
    return recompiled(gm)


def eliminate_common_subexpressions(gm: GraphModule, *, buggy: bool) -> PassResult:
    """Reuse the result of an identical earlier call."""
    changed = False
    seen: dict[object, Node] = {}
    for node in filter(is_ordinary, list(gm.graph.nodes)):
        if is_tensor(node) and is_pure(node):
            key = (node.target, repr(node.args), repr(node.kwargs))  # repr tells 1 from 1.0 and True
            first = seen.get(key)
            if first and (buggy or not writes_between(first, node)) and can_forward(node, first):
                forward(node, first)
                changed = True
            else:
                seen[key] = node
    return PassResult(recompiled(gm), changed)


def drop_dead_writes(graph: Graph, *, buggy: bool) -> None:
    """Remove an in-place operator whose destination is never read again."""
    arithmetic = (aten.add_.Tensor, aten.sub_.Tensor, aten.mul_.Tensor, aten.relu_.default, aten.clamp_.default)
    stores = (aten.copy_.default, aten.fill_.Scalar, aten.fill_.Tensor, aten.zero_.default, aten.masked_fill_.Scalar)
    for node in calls(graph, *arithmetic, *stores):
        destination = node.args[0]
        if not node.users and last_read_at(node, [destination] if buggy else aliases(destination)):
            erase(node)


def fold_weight_expressions(gm: GraphModule, *, buggy: bool) -> None:
    """Evaluate arithmetic on parameters and buffers once, ahead of time."""
    binary = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor, aten.matmul.default)
    unary = (aten.neg.default, aten.exp.default, aten.sqrt.default, aten.sigmoid.default, aten.tanh.default)
    for node in calls(gm.graph, *binary, *unary):
        sources = node.all_input_nodes
        if not (all(source.op == "get_attr" for source in sources) and is_private(node)):
            continue
        if buggy or not any(is_written(source) for source in sources):
            args, kwargs = map_arg((node.args, node.kwargs), lambda source: attribute(gm, source).detach())
            forward(node, constant(gm, node, node.target(*args, **kwargs)))
    gm.recompile()


def activate_in_place(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Let an activation overwrite an intermediate that is no longer needed."""
    in_place = {
        aten.relu.default: aten.relu_.default,
        aten.tanh.default: aten.tanh_.default,
        aten.sigmoid.default: aten.sigmoid_.default,
    }
    allocating = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.linear.default, aten.conv2d.default)
    for node in calls(gm.graph, *in_place):
        x = producer(node.args[0], node, *allocating)
        if x and same_dtype(node, x) and layout_allows(node, x) and last_read_at(node, [x] if buggy else aliases(x)):
            node.target = in_place[node.target]
    return recompiled(gm)


def drop_noop_copies(gm: GraphModule, *, buggy: bool) -> bool:
    """Remove a cat of one tensor, a repeat by ones and a pad by nothing."""
    changed = False
    for node in calls(gm.graph, aten.cat.default, aten.repeat.default, aten.pad.default):
        if node.target is aten.cat.default:
            x, is_copy = node.args[0][0], len(node.args[0]) == 1
        else:
            neutral = 1 if node.target is aten.repeat.default else 0
            x, is_copy = node.args[0], all(amount == neutral for amount in node.args[1])
        if not (is_copy and same_shape(node, x) and not sharing_is_visible(node, x) and layout_allows(node, x)):
            continue
        if not is_written(node) and (buggy or not is_written(x, after=node)):
            forward(node, x)
            changed = True
    gm.recompile()
    return changed


def drop_self_copies(gm: GraphModule, *, buggy: bool) -> bool:
    """Remove the copy of a view onto itself, which `x[i] += y` leaves behind."""
    views = (aten.select.int, aten.slice.Tensor, aten.narrow.default, aten.transpose.int, aten.unsqueeze.default)

    def may_rebind(node: Node) -> bool:
        tags = getattr(node.target, "tags", ())
        return isinstance(node.target, HigherOrderOperator) or torch.Tag.inplace_view in tags

    def location(node: Node) -> list[Any]:
        if node.target in views:
            how = node.args[1:2] if buggy else node.args[1:]
            return [*location(node.args[0]), (node.target, how, node.kwargs)]
        in_place = getattr(node.target, "_opname", "").endswith("_") and written_by(node) == [node.args[0]]
        return location(node.args[0]) if in_place else [node]

    if any(may_rebind(node) for node in gm.graph.nodes):
        return False
    changed = False
    for node in calls(gm.graph, aten.copy_.default):
        destination, source = node.args[:2]
        if same_dtype(destination, source) and same_shape(node, source) and location(destination) == location(source):
            forward(node, destination)
            changed = True
    gm.recompile()
    return changed


def accumulate_in_place(graph: Graph, *, buggy: bool) -> None:
    """a + b -> a.add_(b), and the like, where a is an intermediate that nothing reads afterwards."""
    in_place = {aten.add.Tensor: aten.add_.Tensor, aten.sub.Tensor: aten.sub_.Tensor, aten.mul.Tensor: aten.mul_.Tensor}
    allocating = (*in_place, aten.div.Tensor, aten.neg.default, aten.linear.default, aten.matmul.default)
    for node in calls(graph, *in_place):
        x, other = producer(node.args[0], node, *allocating), node.args[1]
        if not (x and same_dtype(node, x) and same_shape(node, x) and layout_allows(node, x)):
            continue
        group = aliases(x)
        if last_read_at(node, group) and (buggy or other is x or other not in group):
            node.target = in_place[node.target]
