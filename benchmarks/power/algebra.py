"""Algebraic simplifications."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.fx import Graph, GraphModule, Node

from benchmarks.power.rewriting import call, calls, producer, recompiled, replace
from benchmarks.power.values import (
    FLOATS,
    INTEGERS,
    WIDE_FLOATS,
    arg,
    attribute,
    hint,
    is_moderate,
    is_number,
    is_tensor,
    same_dtype,
    val,
)

aten = torch.ops.aten


def fold_negated_operand(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """a + (-b) -> a - b, and a - (-b) -> a + b."""
    for node in calls(gm.graph, aten.add.Tensor, aten.sub.Tensor):
        left = node.args[0]
        negation = producer(node.args[1], node, aten.neg.default)
        if negation and same_dtype(node, left, negation) and val(node).dtype.is_signed:
            opposite = aten.sub.Tensor if node.target is aten.add.Tensor else aten.add.Tensor
            alpha = 1 if buggy else arg(node, "alpha")
            replace(node, call(node, opposite, left, negation.args[0], alpha=alpha))
    return recompiled(gm)


def divide_by_reciprocal(gm: GraphModule, *, buggy: bool) -> bool:
    """x / c -> x * (1 / c)."""
    changed = False
    for node in calls(gm.graph, aten.div.Tensor, aten.div.Tensor_mode):
        x, divisor = node.args
        true_division = buggy or node.kwargs.get("rounding_mode") is None
        if true_division and is_moderate(divisor) and same_dtype(node, x, among=FLOATS):
            changed |= replace(node, call(node, aten.mul.Tensor, x, 1 / divisor))
    gm.recompile()
    return changed


def fold_to_zeros(graph: Graph, *, buggy: bool) -> None:
    """x * 0 -> 0, and x - x -> 0."""
    for node in calls(graph, aten.mul.Tensor, aten.sub.Tensor):
        x, other = node.args[:2]
        if node.target is aten.mul.Tensor:
            vanishes = is_number(other) and other == 0
        else:
            vanishes = other is x and arg(node, "alpha") == 1
        if vanishes and same_dtype(node, x, among=INTEGERS + FLOATS if buggy else INTEGERS):
            replace(node, call(node, aten.zeros_like.default, x))


def collapse_idempotent_activations(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """f(f(x)) -> f(x), on a torch-level graph."""
    kinds: dict[Any, str] = {
        **dict.fromkeys((torch.relu, F.relu, "relu", nn.ReLU), "relu"),
        **dict.fromkeys((F.relu6, nn.ReLU6), "relu6"),
        **dict.fromkeys((torch.abs, "abs"), "abs"),
    }
    if buggy:
        kinds |= dict.fromkeys((F.leaky_relu, nn.LeakyReLU), "leaky_relu")

    def kind(node: Any) -> str | None:
        if not isinstance(node, Node) or not node.op.startswith("call") or len(node.args) != 1:
            return None
        if node.op == "call_module":
            module = attribute(gm, node)
            return None if getattr(module, "inplace", False) else kinds.get(type(module))
        return None if node.kwargs.get("inplace") or "out" in node.kwargs else kinds.get(node.target)

    for node in list(gm.graph.nodes):
        if kind(node) and kind(node) == kind(node.args[0]) and len(node.args[0].users) == 1:
            node.replace_all_uses_with(node.args[0])
            gm.graph.erase_node(node)
    return recompiled(gm)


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
