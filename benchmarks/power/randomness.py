"""Passes that must keep the random stream."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import (
    can_forward,
    has_effect,
    is_private,
    is_random,
    layout_allows,
    surely_contiguous,
    writes_between,
)
from benchmarks.power.rewriting import call, calls, constant, erase, forward, is_ordinary, producer, recompiled, replace
from benchmarks.power.values import (
    FLOATS,
    WIDE_FLOATS,
    arg,
    attribute,
    is_moderate,
    is_nonempty,
    is_number,
    is_static,
    is_tensor,
    layer_type,
    same_dtype,
    val,
)

aten = torch.ops.aten


def drop_inactive_dropout(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Outside training, dropout returns its input. Works on a torch-level graph."""
    for node in list(gm.graph.nodes):
        if layer_type(gm, node) is nn.Dropout:
            training = attribute(gm, node).training
        elif node.op == "call_function" and node.target is F.dropout:
            training = node.args[2] if len(node.args) > 2 else node.kwargs.get("training", True)
        else:
            continue
        if node.args and isinstance(node.args[0], Node) and not (gm.training if buggy else training):
            node.replace_all_uses_with(node.args[0])
            gm.graph.erase_node(node)
    return recompiled(gm)


def eliminate_dead_code(gm: GraphModule, *, buggy: bool) -> bool:
    """Remove calls whose results are unused."""
    before = len(gm.graph.nodes)
    for node in reversed(gm.graph.nodes):
        if not node.users and not has_effect(node) and (buggy or not is_random(node)):
            gm.graph.erase_node(node)
    gm.recompile()
    return len(gm.graph.nodes) < before


def fold_constructors(gm: GraphModule, example_inputs: Sequence[Any], *, buggy: bool) -> GraphModule:
    """Build once the tensors that depend on no other value."""
    uninitialised = (aten.empty.memory_format, aten.empty_strided.default, aten.empty_permuted.default)
    for node in filter(is_ordinary, list(gm.graph.nodes)):
        if node.all_input_nodes or node.target in uninitialised or not is_tensor(node):
            continue
        if is_private(node) and (buggy or not is_random(node)):
            forward(node, constant(gm, node, node.target(*node.args, **node.kwargs)))
    return recompiled(gm)


def sink_to_first_use(graph: Graph, *, buggy: bool) -> Graph:
    """Compute each value as late as possible, to shorten its life."""
    for node in filter(is_ordinary, reversed(list(graph.nodes))):
        if node.users and not has_effect(node) and (buggy or not is_random(node)):
            first_user = min(node.users)
            if node.next is not first_user and not writes_between(node, first_user):
                first_user.prepend(node)
    return graph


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
