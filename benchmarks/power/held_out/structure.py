"""Held-out passes: layout, dynamic shapes and metadata."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from benchmarks.power.effects import is_written
from benchmarks.power.rewriting import call, calls, constant, forward, producer, recompiled, replace
from benchmarks.power.values import arg, attribute, hint, is_static, rank, same_dtype, same_shape, val

aten = torch.ops.aten


def merge_slices(graph: Graph, *, buggy: bool) -> None:
    """Two slices along one dim become one."""

    def window(node: Node) -> Any:
        return [arg(node, name) for name in ("start", "end", "step")]

    for node in calls(graph, aten.slice.Tensor):
        inner = producer(node.args[0], node, aten.slice.Tensor)
        dim = arg(node, "dim") % rank(node)
        if not inner or arg(inner, "dim") % rank(node) != dim:
            continue
        x, size = inner.args[0], val(inner.args[0]).shape[dim]
        if is_static(size, *(bound for bound in window(inner) + window(node) if bound is not None)):
            first = range(size)[slice(*window(inner))]
            second = range(len(first))[slice(*window(node))]
            start = first.start + second.start * (1 if buggy else first.step)
            step = first.step * second.step
            if second:
                end = start + (len(second) - 1) * step + 1
                forward(node, call(node, aten.slice.Tensor, x, dim, start, end, step))


def drop_expand_before_broadcast(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """x.expand(shape) + y -> x + y, since the addition broadcasts anyway."""
    for node in calls(gm.graph, aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor):
        for side in (0, 1):
            expand = producer(node.args[side], node, aten.expand.default, aten.expand_as.default)
            other = node.args[1 - side]
            if expand and same_dtype(expand, other) and (buggy or same_shape(other, node)):
                operands = (other, expand.args[0]) if side else (expand.args[0], other)
                replace(node, call(node, node.target, *operands, **node.kwargs))
                break
    return recompiled(gm)


def flatten_to_reshape(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """flatten -> reshape, with -1 for the merged dims."""
    for node in calls(gm.graph, aten.flatten.using_ints):
        x = node.args[0]
        if rank(node) >= rank(x):
            continue
        start, end = (arg(node, name) % rank(x) for name in ("start_dim", "end_dim"))
        kept = {dim: size for dim, size in enumerate(val(x).shape) if not start <= dim <= end}
        if buggy or all(statically_known_true(size > 0) for size in kept.values()):
            sizes = [size if is_static(size) else call(node, aten.sym_size.int, x, dim) for dim, size in kept.items()]
            forward(node, call(node, aten.reshape.default, x, [*sizes[:start], -1, *sizes[start:]]))
    return recompiled(gm)


def normalise_negative_indices(gm: GraphModule, example_inputs: Sequence[Any], *, buggy: bool) -> GraphModule:
    """x[-1] -> x[size - 1], for a backend that counts from the front only."""
    for node in calls(gm.graph, aten.select.int):
        x, dim, index = node.args
        size = val(x).shape[dim]
        if is_static(index) and index < 0 and (buggy or is_static(size)):
            node.update_arg(2, hint(size) + index)
    return recompiled(gm)


def activate_before_reshaping(graph: Graph, *, buggy: bool) -> Graph:
    """relu(reshape(x)) -> reshape(relu(x)), to bring the activation next to its producer."""
    views = (aten.reshape.default, aten.unsqueeze.default, aten.transpose.int, aten.permute.default)
    for node in calls(graph, aten.relu.default, aten.tanh.default, aten.sigmoid.default, aten.neg.default):
        view = producer(node.args[0], node, *views)
        if view and len(view.users) == 1:
            activation = call(node, node.target, view.args[0])
            result = call(node, view.target, activation, *view.args[1:])
            if replace(node, result) and buggy:
                activation.meta["val"] = val(result)
    return graph


def prepack_linear_weights(gm: GraphModule, *, buggy: bool) -> None:
    """Store each linear weight in column-major order."""
    for node in calls(gm.graph, aten.linear.default):
        weight = node.args[1]
        if weight.op == "get_attr" and rank(weight) == 2 and not is_written(weight):
            tensor = attribute(gm, weight)
            packed = (tensor if buggy else tensor.detach()).t().contiguous()
            node.update_arg(1, call(node, aten.t.default, constant(gm, node, packed)))
    gm.recompile()
