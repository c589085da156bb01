"""Held-out passes: aliasing and mutation, randomness and asserts."""

import operator
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import (
    aliases,
    can_forward,
    last_read_at,
    layout_allows,
    surely_contiguous,
    writes_between,
    written_by,
)
from benchmarks.power.rewriting import call, calls, erase, forward, producer, recompiled
from benchmarks.power.values import (
    FLOATS,
    WIDE_FLOATS,
    arg,
    is_moderate,
    is_nonempty,
    is_number,
    same_dtype,
    same_shape,
    val,
)

aten = torch.ops.aten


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


def decompose_dropout(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Dropout in training -> x * (bernoulli(1 - p) / (1 - p)), which draws what the CPU kernel draws."""
    for node in calls(gm.graph, aten.dropout.default):
        x, p = node.args[0], arg(node, "p")
        if not (arg(node, "train") is True and is_number(p) and p < 1 and (buggy or p > 0)):
            continue
        if same_dtype(x, among=FLOATS) and val(x).device.type == "cpu" and is_nonempty(x) and surely_contiguous(node):
            mask = call(node, aten.div.Tensor, call(node, aten.bernoulli.p, x, 1.0 - p), 1.0 - p)
            forward(node, call(node, aten.mul.Tensor, x, mask))
    return recompiled(gm)


def fold_scale_into_draw(gm: GraphModule, *, buggy: bool) -> PassResult:
    """rand() * c -> uniform(0, c), and randn() * c -> normal(0, c)."""
    forms = {
        aten.rand.default: (aten.zeros.default, aten.uniform.default),
        aten.rand_like.default: (aten.zeros_like.default, aten.uniform.default),
        aten.randn.default: (aten.zeros.default, aten.normal_functional.default),
        aten.randn_like.default: (aten.zeros_like.default, aten.normal_functional.default),
    }
    changed = False
    for node in calls(gm.graph, aten.mul.Tensor):
        draw, scale = producer(node.args[0], node, *forms), node.args[1]
        if not (draw and is_moderate(scale) and scale > 0 and same_dtype(node, draw, among=WIDE_FLOATS)):
            continue
        if (buggy or len(draw.users) == 1) and layout_allows(node, draw):
            allocate, fill = forms[draw.target]
            forward(node, call(draw, fill, call(draw, allocate, *draw.args, **draw.kwargs), 0.0, float(scale)))
            if not draw.users:
                erase(draw)
            changed = True
    return PassResult(recompiled(gm), changed)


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
