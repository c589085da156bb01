"""Held-out passes: algebra, casts, reductions and fusion."""

from math import prod

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import is_written
from benchmarks.power.rewriting import call, calls, producer, recompiled, replace
from benchmarks.power.values import (
    FLOATS,
    INTEGERS,
    WIDE_FLOATS,
    arg,
    attribute,
    hint,
    is_moderate,
    is_nonempty,
    is_static,
    is_tensor,
    reduced_dims,
    same_dtype,
    val,
)

aten = torch.ops.aten


def invert_comparisons(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """not (a < b) -> a >= b."""
    opposites = {
        aten.lt.Tensor: aten.ge.Tensor,
        aten.le.Tensor: aten.gt.Tensor,
        aten.lt.Scalar: aten.ge.Scalar,
        aten.le.Scalar: aten.gt.Scalar,
    }
    opposites |= {value: key for key, value in opposites.items()}
    for node in calls(gm.graph, aten.logical_not.default, aten.bitwise_not.default):
        if comparison := producer(node.args[0], node, *opposites):
            dtype = torch.result_type(*(val(side) if is_tensor(side) else hint(val(side)) for side in comparison.args))
            if buggy or not dtype.is_floating_point:
                replace(node, call(node, opposites[comparison.target], *comparison.args))
    return recompiled(gm)


def merge_scalar_shifts(graph: Graph, *, buggy: bool) -> Graph:
    """(x + a) - b -> x + (a - b), and the like."""
    signs = {aten.add.Tensor: 1, aten.sub.Tensor: -1}
    for node in calls(graph, *signs):
        inner = producer(node.args[0], node, *signs)
        if not (inner and all(is_moderate(each.args[1]) and arg(each, "alpha") == 1 for each in (inner, node))):
            continue
        if same_dtype(node, inner.args[0], among=WIDE_FLOATS):
            first = signs[node.target if buggy else inner.target] * inner.args[1]
            replace(node, call(node, aten.add.Tensor, inner.args[0], first + signs[node.target] * node.args[1]))
    return graph


def fold_cast_into_sum(gm: GraphModule, *, buggy: bool) -> bool:
    """x.to(dtype).sum() -> x.sum(dtype=dtype)."""
    changed = False
    for node in calls(gm.graph, aten.sum.default, aten.sum.dim_IntList):
        cast = producer(node.args[0], node, aten.to.dtype)
        if cast and arg(node, "dtype") is None and (buggy or same_dtype(node, cast)):
            source, dtype = val(cast.args[0]).dtype, val(cast).dtype
            if not (source in FLOATS and dtype in INTEGERS):  # undefined when out of range
                changed |= replace(node, call(node, node.target, cast.args[0], *node.args[1:], dtype=dtype))
    gm.recompile()
    return changed


def activations_in_float32(gm: GraphModule, *, buggy: bool) -> None:
    """Run transcendental functions in float32, for a backend with no half-precision kernels."""
    for node in calls(gm.graph, aten.tanh.default, aten.sigmoid.default, aten.exp.default, aten.sin.default):
        x, dtype = node.args[0], val(node).dtype
        unsupported = dtype != torch.float32 if buggy else dtype.itemsize < 4
        if unsupported and same_dtype(node, x, among=FLOATS):
            result = call(node, node.target, call(node, aten._to_copy.default, x, dtype=torch.float32))
            replace(node, call(node, aten._to_copy.default, result, dtype=dtype))
    gm.recompile()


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


def fold_pad_into_conv(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Let a convolution do the padding that precedes it."""
    for node in calls(gm.graph, aten.conv2d.default):
        pad, weight = producer(node.args[0], node, aten.pad.default), node.args[1]
        if not pad or arg(pad, "mode") != "constant" or not is_nonempty(pad.args[0]) or len(pad.args[1]) > 4:
            continue
        # A convolution may skip its own padding, where an explicit zero times infinity is NaN.
        if weight.op != "get_attr" or is_written(weight) or not attribute(gm, weight).isfinite().all():
            continue
        left, right, top, bottom = [*pad.args[1], 0, 0, 0, 0][:4]
        own = (list(arg(node, "padding")) * 2)[:2]
        symmetric = is_static(left, top, *own) and left == right >= 0 and top == bottom >= 0
        if symmetric and (buggy or not arg(pad, "value")):
            bias, stride, dilation, groups = (arg(node, name) for name in ("bias", "stride", "dilation", "groups"))
            padding = [own[0] + top, own[1] + left]
            replace(node, call(node, node.target, pad.args[0], weight, bias, stride, padding, dilation, groups))
    return recompiled(gm)


def fuse_addcmul(program: ExportedProgram, *, buggy: bool) -> ExportedProgram:
    """a + b * c and a - b * c -> addcmul."""
    for node in calls(program.graph, aten.add.Tensor, aten.sub.Tensor):
        is_addition = node.target is aten.add.Tensor
        for side in (1, 0) if is_addition or buggy else (1,):
            product, base = producer(node.args[side], node, aten.mul.Tensor), node.args[1 - side]
            if product and arg(node, "alpha") == 1 and same_dtype(base, *product.args, among=WIDE_FLOATS):
                replace(node, call(node, aten.addcmul.default, base, *product.args, value=1 if is_addition else -1))
                break
    program.graph_module.recompile()
    return program
