"""Held-out passes: algebra, casts, reductions and fusion."""

from collections import defaultdict
from math import inf, prod
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import writes_between
from benchmarks.power.rewriting import call, calls, producer, recompiled, replace
from benchmarks.power.values import (
    FLOATS,
    INTEGERS,
    WIDE_FLOATS,
    arg,
    is_moderate,
    is_nonempty,
    is_number,
    is_static,
    is_tensor,
    known_equal,
    rank,
    reduced_dims,
    same_dtype,
    same_shape,
    val,
)

aten = torch.ops.aten


def merge_clamps(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Two clamps in a row become one, counting relu, relu6 and hardtanh as clamps."""
    limits: dict[Any, Any] = {
        aten.relu.default: (0, None),
        aten.relu6.default: (0, 6),
        aten.hardtanh.default: ("min_val", "max_val"),
        aten.clamp.default: ("min", "max"),
        aten.clamp_min.default: ("min", None),
        aten.clamp_max.default: (None, "max"),
    }

    def interval(node: Node) -> Any:
        low, high = (arg(node, limit) if isinstance(limit, str) else limit for limit in limits[node.target])
        if not all(bound is None or (is_number(bound) and abs(bound) < 1e4) for bound in (low, high)):
            return None
        low, high = -inf if low is None else low, inf if high is None else high
        return (low, high) if low <= high else None

    for node in calls(gm.graph, *limits):
        inner = producer(node.args[0], node, *limits)
        if inner and interval(inner) and interval(node) and same_dtype(node, inner.args[0], among=FLOATS):
            first, (floor, ceiling) = interval(inner), interval(node)
            if buggy:
                merged = [max(first[0], floor), min(first[1], ceiling)]
            else:
                merged = [min(max(bound, floor), ceiling) for bound in first]
            bounds = [None if abs(bound) == inf else bound for bound in merged]
            replace(node, call(node, aten.clamp.default, inner.args[0], *bounds))
    return recompiled(gm)


def merge_powers(graph: Graph, *, buggy: bool) -> None:
    """(x ** a) ** b -> x ** (a * b), for whole exponents."""
    fixed: dict[Any, float] = {aten.square.default: 2, aten.sqrt.default: 0.5}
    for node in calls(graph, aten.pow.Tensor_Scalar, *fixed):
        inner = producer(node.args[0], node, aten.pow.Tensor_Scalar, *fixed)
        if not (inner and same_dtype(node, inner.args[0], among=WIDE_FLOATS)):
            continue
        a, b = (fixed.get(each.target) or each.args[1] for each in (inner, node))
        if all(is_moderate(exponent) and 0 < exponent <= 4 for exponent in (a, b)):
            whole = (a * b) % 1 == 0 if buggy else a % 1 == b % 1 == 0
            if whole:
                replace(node, call(node, aten.pow.Tensor_Scalar, inner.args[0], a * b))


def match_comparison_dtypes(gm: GraphModule, *, buggy: bool) -> PassResult:
    """Give both sides of a comparison one dtype, for a backend without type promotion."""
    comparisons = (aten.lt.Tensor, aten.le.Tensor, aten.gt.Tensor, aten.ge.Tensor, aten.eq.Tensor, aten.ne.Tensor)
    changed = False
    for node in calls(gm.graph, *comparisons):
        left, right = node.args
        if is_tensor(right) and not same_dtype(left, right):
            dtype = val(left).dtype if buggy else torch.result_type(val(left), val(right))
            operands = [
                side if val(side).dtype == dtype else call(node, aten._to_copy.default, side, dtype=dtype)
                for side in node.args
            ]
            changed |= replace(node, call(node, node.target, *operands))
    return PassResult(recompiled(gm), changed)


def drop_rounding_before_cast(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """A cast to an integer type drops the fraction by itself."""
    non_negative = (aten.abs.default, aten.relu.default, aten.sigmoid.default, aten.exp.default, aten.sqrt.default)
    for node in calls(gm.graph, aten.to.dtype):
        rounding = producer(node.args[0], node, aten.trunc.default, aten.fix.default, aten.floor.default)
        if not (rounding and same_dtype(rounding, among=FLOATS) and same_dtype(node, among=INTEGERS)):
            continue
        x = rounding.args[0]
        if buggy or rounding.target is not aten.floor.default or producer(x, node, *non_negative):
            replace(node, call(node, aten._to_copy.default, x, dtype=val(node).dtype))
    return recompiled(gm)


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
        if all(size >= count and (buggy or size % count == 0) for size, count in zip(before, after)):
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


def _zero_bias(before: Node, weight: Node) -> Node:
    like = val(weight)
    return call(before, aten.zeros.default, [like.shape[0]], dtype=like.dtype, device=like.device)


def fuse_sibling_linears(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Linear layers that read one tensor, like attention's three projections, become one wider layer."""
    siblings: dict[Node, list[Node]] = defaultdict(list)
    for node in calls(gm.graph, aten.linear.default):
        x, weight, bias = node.args[0], arg(node, "weight"), arg(node, "bias")
        first = siblings[x][0] if siblings[x] else node
        if not (rank(weight) == 2 and is_static(*val(weight).shape) and is_nonempty(weight)):
            continue
        ready = all(operand < first for operand in node.all_input_nodes) and not writes_between(first, node)
        plain = not bias or known_equal(val(bias).shape, val(weight).shape[:1])
        if ready and plain and same_dtype(node, *node.all_input_nodes, among=WIDE_FLOATS):
            siblings[x].append(node)
    for layers in (group for group in siblings.values() if len(group) > 1):
        first = layers[0]
        weights, biases = ([arg(layer, name) for layer in layers] for name in ("weight", "bias"))
        bias = None
        if all(biases) if buggy else any(biases):
            bias = call(first, aten.cat.default, [b or _zero_bias(first, w) for w, b in zip(weights, biases)])
        fused = call(first, aten.linear.default, first.args[0], call(first, aten.cat.default, weights), bias)
        results, start = [], 0
        for weight in weights:
            end = start + val(weight).shape[0]
            columns = call(first, aten.slice.Tensor, fused, -1, start, end)
            results.append(call(first, aten.clone.default, columns, memory_format=torch.contiguous_format))
            start = end
        for layer, result in zip(layers, results):
            replace(layer, result)
    return recompiled(gm)


def fold_add_into_conv_bias(graph: Graph, *, buggy: bool) -> Graph:
    """conv(x) + c -> conv(x) with another bias, where c holds one number a channel or one in all."""
    for node in calls(graph, aten.add.Tensor):
        for side in (0, 1):
            conv, shift = producer(node.args[side], node, aten.conv1d.default, aten.conv2d.default), node.args[1 - side]
            if not (conv and len(conv.users) == 1 and shift is not conv and arg(node, "alpha") == 1):
                continue
            if not (same_dtype(conv, shift, among=WIDE_FLOATS) and same_shape(node, conv)):
                continue
            x, weight, shape = conv.args[0], arg(conv, "weight"), val(shift).shape
            if not (is_static(*shape, *val(weight).shape) and is_nonempty(x) and is_nonempty(weight)):
                continue
            channel_dim = 1 - rank(weight)
            along_channels = len(shape) >= -channel_dim and shape[channel_dim] == prod(shape)
            if prod(shape) == 1 or (prod(shape) == val(weight).shape[0] and (buggy or along_channels)):
                flat = call(node, aten.reshape.default, shift, [-1])
                bias = call(node, aten.add.Tensor, arg(conv, "bias") or _zero_bias(node, weight), flat)
                replace(node, call(node, conv.target, x, weight, bias, *conv.args[3:]))
                break
    return graph
