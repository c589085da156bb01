"""Rewrites of views, copies and concatenations."""

import operator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import either_is_written, layout_allows, sharing_is_visible
from benchmarks.power.rewriting import call, calls, forward, producer, recompiled, replace
from benchmarks.power.values import arg, is_static, rank, same_dtype, same_shape, val

aten = torch.ops.aten


def compose_permutes(graph: Graph, *, buggy: bool) -> Graph:
    """Two permutes in a row become one."""
    for node in calls(graph, aten.permute.default):
        if inner := producer(node.args[0], node, aten.permute.default):
            first, second = inner.args[1], node.args[1]
            order = [second[dim] for dim in first] if buggy else [first[dim] for dim in second]
            forward(node, call(node, aten.permute.default, inner.args[0], order))
    return graph


def drop_contiguous(gm: GraphModule, *, buggy: bool) -> None:
    """Kernels take any strides, so most calls to contiguous() are wasted copies."""
    for node in calls(gm.graph, aten.contiguous.default):
        x = node.args[0]
        if not sharing_is_visible(node, x) and not either_is_written(node, x) and (buggy or layout_allows(node, x)):
            forward(node, x)
    gm.recompile()


def flatten_nested_cats(gm: GraphModule, *, buggy: bool) -> PassResult:
    """cat([cat([a, b]), c]) -> cat([a, b, c])."""
    changed = False
    for node in calls(gm.graph, aten.cat.default):
        parts: list[Node] = []
        ndim = rank(node)
        dim = arg(node, "dim") % ndim
        for part in node.args[0]:
            inner = producer(part, node, aten.cat.default)
            nested = inner and (buggy or arg(inner, "dim") % ndim == dim)
            parts += inner.args[0] if nested else [part]
        if parts != list(node.args[0]) and same_dtype(node, *parts) and all(rank(part) == ndim for part in parts):
            changed |= replace(node, call(node, aten.cat.default, parts, dim))
    return PassResult(recompiled(gm), changed)


def sink_transpose_below_softmax(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """softmax(transpose(x)) -> transpose(softmax(x)), so that the transpose can meet its inverse."""
    for node in calls(gm.graph, aten.softmax.int, aten.log_softmax.int):
        transpose = producer(node.args[0], node, aten.transpose.int)
        if transpose and rank(node) > 1:
            a, b = (dim % rank(node) for dim in transpose.args[1:])
            dim = arg(node, "dim") if buggy else arg(node, "dim") % rank(node)
            softmax = call(node, node.target, transpose.args[0], {a: b, b: a}.get(dim, dim), arg(node, "dtype"))
            replace(node, call(node, aten.transpose.int, softmax, a, b))
    return recompiled(gm)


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


def cancel_split_and_cat(gm: GraphModule, *, buggy: bool) -> PassResult:
    """Concatenating all the pieces of a split gives a copy of the tensor that was split."""
    splits = (aten.split.Tensor, aten.split_with_sizes.default, aten.chunk.default)
    changed = False
    for node in calls(gm.graph, aten.cat.default):
        pieces = [producer(part, node, operator.getitem) for part in node.args[0]]
        if not all(pieces) or len({piece.args[0] for piece in pieces}) > 1:
            continue
        split = producer(pieces[0].args[0], node, *splits)
        if split and arg(split, "dim") % rank(node) == arg(node, "dim") % rank(node):
            indices = [piece.args[1] for piece in pieces]
            if (sorted(indices) if buggy else indices) == list(range(len(val(split)))):
                copy = call(node, aten.clone.default, split.args[0], memory_format=torch.contiguous_format)
                changed |= replace(node, copy)
    return PassResult(recompiled(gm), changed)


def unit_permutes_to_views(graph: Graph, *, buggy: bool) -> Graph:
    """A permute that only shuffles dims of size 1 moves no data, so it is a view."""
    for node in calls(graph, aten.permute.default):
        x = node.args[0]
        shape = val(x).shape
        if not (is_static(*shape) and 1 in shape):
            continue
        order = [dim % rank(x) for dim in node.args[1]]
        wide = [dim for dim in order if shape[dim] != 1]
        in_order = wide == sorted(wide)
        if in_order or (buggy and sum(order[dim] != dim for dim in wide) == 1):
            replace(node, call(node, aten.view.default, x, list(val(node).shape)))
    return graph
