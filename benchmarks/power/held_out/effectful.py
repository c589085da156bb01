"""Held-out passes: aliasing and mutation, randomness and asserts."""

import operator
from itertools import pairwise

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import (
    aliases,
    between,
    can_forward,
    has_effect,
    is_random,
    is_written,
    last_read_at,
    layout_allows,
    sharing_is_visible,
    surely_contiguous,
    writes_between,
)
from benchmarks.power.rewriting import (
    call,
    calls,
    forward,
    is_ordinary,
    producer,
    recompiled,
    replace,
)
from benchmarks.power.values import (
    is_static,
    is_tensor,
    same_dtype,
    same_shape,
    val,
)

aten = torch.ops.aten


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


def share_repeated_calls(graph: Graph, *, buggy: bool) -> Graph:
    """Give later identical calls the first one's result."""

    def draws(node: Node) -> bool:
        return "rand" in str(node.target) if buggy else is_random(node)

    candidates = [node for node in graph.nodes if is_ordinary(node) and is_tensor(node) and not has_effect(node)]
    firsts: dict[str, Node] = {}
    for node in candidates:
        first = firsts.setdefault(repr((node.target, node.args, node.kwargs)), node)
        if first is not node and not draws(node) and not writes_between(first, node) and can_forward(node, first):
            forward(node, first)
    return graph


def lower_rand_like(gm: GraphModule, *, buggy: bool) -> PassResult:
    """rand_like(x) -> rand(x.shape), which doesn't keep x alive."""
    constructors = {aten.rand_like.default: aten.rand.default, aten.randn_like.default: aten.randn.default}
    changed = False
    for node in calls(gm.graph, *constructors):
        like = val(node)
        if is_static(*like.shape) and (buggy or surely_contiguous(node)):
            draw = call(node, constructors[node.target], list(like.shape), dtype=like.dtype, device=like.device)
            changed |= replace(node, draw)
    return PassResult(recompiled(gm), changed)


def merge_adjacent_asserts(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """A run of scalar asserts becomes one assert of their conjunction."""
    comparisons = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne, torch.sym_not)
    checks = sorted(gm.graph.find_nodes(op="call_function", target=aten._assert_scalar.default))
    original = {check: check.args[0] for check in checks}
    for earlier, later in pairwise(checks):
        if all(node.target in comparisons for node in between(earlier, later)):
            pending = original[earlier] if buggy else earlier.args[0]
            with gm.graph.inserting_before(later):
                both = gm.graph.call_function(operator.and_, (pending, later.args[0]))
            if all(val(side) is not None for side in both.args):
                both.meta["val"] = val(pending) & val(later.args[0])
            later.args = (both, f"{earlier.args[1]}, or {later.args[1]}")
            gm.graph.erase_node(earlier)
    return recompiled(gm)


def bounds_to_range_constraints(graph: Graph, *, buggy: bool) -> None:
    """assert n >= c -> sym_constrain_range(n, min=c), which needs no comparison node."""
    sides: dict[object, str] = {operator.ge: "min", operator.le: "max"}
    for node in graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        condition = node.args[0]
        side = isinstance(condition, Node) and sides.get(condition.target)
        if side and isinstance(val(condition.args[0]), torch.SymInt) and is_static(condition.args[1]):
            value, bound = condition.args
            node.target, node.args = aten.sym_constrain_range.default, (value,)
            node.kwargs = {side: (bound or None) if buggy else bound}
            if not condition.users:
                graph.erase_node(condition)
