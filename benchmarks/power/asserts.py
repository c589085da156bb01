"""Passes that must keep runtime checks."""

import operator
from itertools import pairwise

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import (
    ancestors,
    between,
    can_forward,
    is_check,
    is_random,
    layout_allows,
    writes_between,
    written_by,
)
from benchmarks.power.rewriting import calls, forward, recompiled
from benchmarks.power.values import (
    FLOATS,
    WIDE_FLOATS,
    arg,
    is_static,
    same_dtype,
    val,
)

aten = torch.ops.aten


def drop_proven_asserts(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Remove the checks that are settled at compile time."""
    for node in list(gm.graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:
            if arg(node, "size") is None and arg(node, "stride") is None:  # the rest was fixed by the capture
                gm.graph.erase_node(node)
        elif node.target is aten._assert_scalar.default:
            condition = node.args[0]
            known = isinstance(val(condition), (bool, torch.SymBool)) and statically_known_true(val(condition))
            # What the ShapeEnv knows of a run-time value, it may have learnt from this very assert.
            if known and (buggy or not isinstance(condition, Node)):
                gm.graph.erase_node(node)
    return recompiled(gm)


def deduplicate_asserts(graph: Graph, *, buggy: bool) -> Graph:
    """Keep the first of each set of identical checks."""
    seen = set()
    for node in list(graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:
            key = repr((node.args, node.kwargs))
        elif node.target is aten._assert_scalar.default and isinstance(condition := node.args[0], Node):
            key = repr(condition.all_input_nodes if buggy else (condition.target, condition.args))
        else:
            continue
        if key in seen:
            graph.erase_node(node)
        seen.add(key)
    return graph


def make_bounds_strict(gm: GraphModule, *, buggy: bool) -> None:
    """Assert integer bounds with < and > only, for a runtime that has no other comparison."""
    for node in gm.graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        condition = node.args[0]
        if not (isinstance(condition, Node) and condition.target in (operator.le, operator.ge)):
            continue
        value, bound = condition.args
        if isinstance(val(value), torch.SymInt) and isinstance(bound, int):
            if condition.target is operator.ge:
                condition.target, condition.args = operator.gt, (value, bound - 1)
            else:
                condition.target, condition.args = operator.lt, (value, bound - 1 if buggy else bound + 1)
    gm.recompile()


def prune_unreachable(gm: GraphModule, *, buggy: bool) -> PassResult:
    """Mark what the outputs and the side effects need, and sweep the rest."""
    live: set[Node] = set()
    for node in gm.graph.nodes:
        if node.op != "call_function" or written_by(node) or is_random(node) or (not buggy and is_check(node)):
            live |= ancestors(node)
    dead = [node for node in reversed(gm.graph.nodes) if node not in live]
    for node in dead:
        gm.graph.erase_node(node)
    return PassResult(recompiled(gm), bool(dead))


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


def drop_nonnegative_size_asserts(graph: Graph, *, buggy: bool) -> Graph:
    """Export asserts that each data-dependent size is at least 0, which no size can fail."""
    for node in graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        condition = node.args[0]
        if not (isinstance(condition, Node) and condition.target is operator.ge and condition.args[1] == 0):
            continue
        value = condition.args[0]
        if isinstance(val(value), torch.SymInt) and (buggy or value.target is aten.sym_size.int):
            graph.erase_node(node)
            if not condition.users:
                graph.erase_node(condition)
    return graph


def drop_unneeded_widening(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Remove a cast to a wider float whose readers give the same answer on the narrow one."""
    indifferent = (aten.argmax.default, aten.argmin.default, aten.isnan.default, aten.isinf.default)
    signs = (aten.gt.Scalar, aten.ge.Scalar, aten.lt.Scalar, aten.le.Scalar, aten.eq.Scalar, aten.ne.Scalar)

    def can_read(user: Node, wide: Node, x: Node) -> bool:
        if writes_between(wide, user):
            return False
        if user.target is aten.to.dtype:  # a cast to the dtype that a tensor already has returns that tensor
            copies = not same_dtype(user, x) and not same_dtype(user, wide)
            return same_dtype(user, among=(*FLOATS, torch.bool)) and (copies or can_forward(user, x))
        if user.target is aten._assert_tensor_metadata.default:
            return arg(user, "stride") is None and "dtype" in user.kwargs
        return user.target in indifferent or (user.target in signs and user.args[1] == 0)

    for node in calls(gm.graph, aten.to.dtype):
        x = node.args[0]
        narrow, wide = val(x).dtype, val(node).dtype
        if not (narrow in FLOATS and wide in WIDE_FLOATS and narrow.itemsize < wide.itemsize):
            continue
        if all(can_read(user, node, x) for user in node.users) and layout_allows(node, x):
            for user in list(node.users):
                if user.target is aten._assert_tensor_metadata.default and not buggy:
                    user.update_kwarg("dtype", narrow)
            forward(node, x)
    return recompiled(gm)
