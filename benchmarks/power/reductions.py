"""Merging and decomposing reductions."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.rewriting import call, calls, producer, recompiled, replace
from benchmarks.power.values import (
    FLOATS,
    WIDE_FLOATS,
    arg,
    is_moderate,
    is_nonempty,
    is_static,
    rank,
    reduced_dims,
    same_dtype,
    val,
)

aten = torch.ops.aten


def merge_sums(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """x.sum(a).sum(b) -> one sum over both."""
    for node in calls(gm.graph, aten.sum.dim_IntList):
        inner = producer(node.args[0], node, aten.sum.dim_IntList)
        if not inner or arg(inner, "keepdim") or arg(node, "keepdim"):
            continue
        x = inner.args[0]
        if same_dtype(x, inner, node, among=(*WIDE_FLOATS, torch.int64)):
            first = reduced_dims(inner)
            remaining = [dim for dim in range(rank(x)) if dim not in first]
            second = [dim if buggy else remaining[dim] for dim in reduced_dims(node)]
            replace(node, call(node, aten.sum.dim_IntList, x, sorted({*first, *second})))
    return recompiled(gm)


def mean_to_sum(program: ExportedProgram, *, buggy: bool) -> ExportedProgram:
    """mean(x) -> sum(x) / n."""
    for node in calls(program.graph, aten.mean.dim):
        x, dims = node.args[0], reduced_dims(node)
        sizes = [val(x).shape[dim] for dim in dims]
        if dims and is_static(*sizes) and same_dtype(node, x, among=WIDE_FLOATS):
            total = call(node, aten.sum.dim_IntList, x, dims, arg(node, "keepdim"))
            replace(node, call(node, aten.div.Tensor, total, sizes[0] if buggy else prod(sizes)))
    program.graph_module.recompile()
    return program


def decompose_softmax(gm: GraphModule, example_inputs: Sequence[Any], *, buggy: bool) -> GraphModule:
    """softmax(x) -> e / sum(e), with e = exp(x - max(x))."""
    for node in calls(gm.graph, aten.softmax.int):
        x, dim = node.args[0], arg(node, "dim")
        if rank(x) and is_nonempty(x) and same_dtype(node, x, among=WIDE_FLOATS):
            peak = call(node, aten.amax.default, x, [-1 if buggy else dim], True)
            weights = call(node, aten.exp.default, call(node, aten.sub.Tensor, x, peak))
            total = call(node, aten.sum.dim_IntList, weights, [dim], True)
            replace(node, call(node, aten.div.Tensor, weights, total))
    return recompiled(gm)


def max_values_to_amax(graph: Graph, *, buggy: bool) -> None:
    """x.max(dim).values -> x.amax(dim), which computes no indices."""
    for node in calls(graph, operator.getitem):
        extremum = producer(node.args[0], node, aten.max.dim, aten.min.dim)
        if extremum and node.args[1] == 0 and not any(u.users for u in extremum.users if u is not node):
            target = aten.amax.default if extremum.target is aten.max.dim else aten.amin.default
            keepdim = False if buggy else arg(extremum, "keepdim")
            replace(node, call(node, target, extremum.args[0], [arg(extremum, "dim")], keepdim))


def decompose_variance(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """var(x) -> sum((x - mean(x)) ** 2) / (n - correction)."""
    for node in calls(gm.graph, aten.var.dim, aten.var.correction):
        x, dims = node.args[0], reduced_dims(node)
        sizes = [val(x).shape[dim] for dim in dims]
        given = arg(node, "unbiased" if node.target is aten.var.dim else "correction")
        correction = (given or 1) if buggy else (1 if given is None else given)
        if dims and is_static(*sizes) and prod(sizes) > max(correction, 1) and same_dtype(node, x, among=WIDE_FLOATS):
            centred = call(node, aten.sub.Tensor, x, call(node, aten.mean.dim, x, dims, True))
            squares = call(node, aten.mul.Tensor, centred, centred)
            total = call(node, aten.sum.dim_IntList, squares, dims, arg(node, "keepdim"))
            replace(node, call(node, aten.div.Tensor, total, prod(sizes) - correction))
    return recompiled(gm)


def scale_after_extremum(gm: GraphModule, *, buggy: bool) -> PassResult:
    """amax(x * c) -> amax(x) * c, which multiplies fewer elements."""
    changed = False
    for node in calls(gm.graph, aten.amax.default, aten.amin.default):
        scaled = producer(node.args[0], node, aten.mul.Tensor, aten.div.Tensor)
        if not scaled:
            continue
        x, factor = scaled.args
        if is_moderate(factor) and (buggy or factor > 0) and same_dtype(node, x, among=FLOATS):
            extremum = call(node, node.target, x, *node.args[1:], **node.kwargs)
            changed |= replace(node, call(node, scaled.target, extremum, factor))
    return PassResult(recompiled(gm), changed)


def lower_adaptive_pooling(gm: GraphModule, *, buggy: bool) -> bool:
    """Adaptive average pooling of a known size becomes pooling with a fixed window."""
    lowerings = {
        aten.adaptive_avg_pool1d.default: (aten.avg_pool1d.default, 1),
        aten.adaptive_avg_pool2d.default: (aten.avg_pool2d.default, 2),
    }
    changed = False
    for node in calls(gm.graph, *lowerings):
        x, (pool, ndim) = node.args[0], lowerings[node.target]
        before, after = val(x).shape[-ndim:], val(node).shape[-ndim:]
        if not (is_static(*before, *after) and is_nonempty(node) and is_nonempty(x) and same_dtype(x, among=FLOATS)):
            continue
        is_batch = rank(x) - ndim in (1, 2)  # only the adaptive operator takes more dimensions, for a result of size 1
        if is_batch and all(size >= count and (buggy or size % count == 0) for size, count in zip(before, after)):
            strides = [size // count for size, count in zip(before, after)]
            windows = [size - (count - 1) * stride for size, count, stride in zip(before, after, strides)]
            changed |= replace(node, call(node, pool, x, windows, strides))
    gm.recompile()
    return changed


def mean_before_cat(program: ExportedProgram, *, buggy: bool) -> ExportedProgram:
    """Average the parts of a concatenation one by one, so that it is never built."""
    for node in calls(program.graph, aten.mean.dim):
        cat = producer(node.args[0], node, aten.cat.default)
        if not cat:
            continue
        parts, dim, dims = cat.args[0], arg(cat, "dim") % rank(cat), reduced_dims(node)
        if not (dim in dims and same_dtype(node, *parts, among=WIDE_FLOATS)):
            continue
        sizes = [val(part).shape[dim] if rank(part) == rank(cat) else 0 for part in parts]
        if is_static(*sizes) and all(sizes):
            total = None
            for part, size in zip(parts, sizes):
                mean = call(node, aten.mean.dim, part, dims, arg(node, "keepdim"))
                share = call(node, aten.mul.Tensor, mean, 1 / len(parts) if buggy else size / sum(sizes))
                total = call(node, aten.add.Tensor, total, share) if total else share
            replace(node, total)
    program.graph_module.recompile()
    return program
