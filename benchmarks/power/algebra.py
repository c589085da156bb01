"""Algebraic simplifications."""

from math import inf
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
    layer_type,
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
            return None if getattr(module, "inplace", False) else kinds.get(layer_type(gm, node))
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
