"""Fusing neighbouring operators."""

from collections import defaultdict
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import is_written, writes_between
from benchmarks.power.rewriting import call, calls, producer, recompiled, replace, unused_name
from benchmarks.power.values import (
    FLOATS,
    WIDE_FLOATS,
    arg,
    attribute,
    is_nonempty,
    is_static,
    known_equal,
    layer_type,
    rank,
    same_dtype,
    same_shape,
    val,
)

aten = torch.ops.aten


def fuse_addmm(gm: GraphModule, *, buggy: bool) -> PassResult:
    """mm(a, b) + c -> addmm(c, a, b)."""
    changed = False
    for node in calls(gm.graph, aten.add.Tensor):
        for side in (0, 1):
            product, bias = producer(node.args[side], node, aten.mm.default), node.args[1 - side]
            if not (product and arg(node, "alpha") == 1 and same_dtype(node, product, bias, among=FLOATS)):
                continue
            if buggy or same_shape(node, product):
                changed |= replace(node, call(node, aten.addmm.default, bias, *product.args))
                break
    return PassResult(recompiled(gm), changed)


def fold_batch_norm_into_conv(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Scale a convolution's weight and bias in place of normalising its result."""
    for node in calls(gm.graph, aten.batch_norm.default):
        conv = producer(node.args[0], node, aten.conv1d.default, aten.conv2d.default)
        if not conv or arg(node, "training") or not same_dtype(*node.all_input_nodes, among=WIDE_FLOATS):
            continue
        weight, bias = arg(conv, "weight"), arg(conv, "bias")
        if rank(conv) != rank(weight) or not is_nonempty(conv):  # without a batch, dim 1 isn't the channels
            continue
        scale = call(node, aten.rsqrt.default, call(node, aten.add.Tensor, arg(node, "running_var"), arg(node, "eps")))
        if arg(node, "weight"):
            scale = call(node, aten.mul.Tensor, scale, arg(node, "weight"))
        shift = call(node, aten.mul.Tensor, call(node, aten.neg.default, arg(node, "running_mean")), scale)
        if bias:
            shift = call(node, aten.add.Tensor, shift, bias if buggy else call(node, aten.mul.Tensor, bias, scale))
        if arg(node, "bias"):
            shift = call(node, aten.add.Tensor, shift, arg(node, "bias"))
        per_filter = call(node, aten.reshape.default, scale, [-1] + [1] * (rank(weight) - 1))
        scaled = call(node, aten.mul.Tensor, weight, per_filter)
        replace(node, call(node, conv.target, conv.args[0], scaled, shift, *conv.args[3:]))
    return recompiled(gm)


def fuse_silu(graph: Graph, *, buggy: bool) -> Graph:
    """x * sigmoid(x) -> silu(x)."""
    for node in calls(graph, aten.mul.Tensor):
        for side in (0, 1):
            gate, x = producer(node.args[side], node, aten.sigmoid.default), node.args[1 - side]
            if gate and same_dtype(node, gate, x, among=FLOATS) and (buggy or gate.args[0] is x):
                replace(node, call(node, aten.silu.default, x))
                break
    return graph


def fuse_layer_and_relu(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """A linear or convolution module and the ReLU after it become one module, on a torch-level graph."""

    def is_module(node: Any, *types: type) -> bool:
        return layer_type(gm, node) in types

    for node in list(gm.graph.nodes):
        is_function = node.op in ("call_function", "call_method") and node.target in (torch.relu, F.relu, "relu")
        if not (node.args and (is_function or is_module(node, nn.ReLU))):
            continue
        layer = node.args[0]
        if (
            is_module(layer, nn.Linear, nn.Conv1d, nn.Conv2d)
            and len(layer.args) == 1
            and (buggy or len(layer.users) == 1)
        ):
            name = unused_name(gm, "_fused")
            gm.add_submodule(name, nn.Sequential(attribute(gm, layer), nn.ReLU()))
            layer.target = name
            node.replace_all_uses_with(layer)
            gm.graph.erase_node(node)
    return recompiled(gm)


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
