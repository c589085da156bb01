"""Held-out passes: layout, dynamic shapes and metadata."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import is_private, is_written, layout_allows
from benchmarks.power.rewriting import call, calls, producer, recompiled, replace, unused_name
from benchmarks.power.values import arg, attribute, is_static, is_tensor, rank, same_dtype, val

aten = torch.ops.aten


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


def strided_slices_to_gathers(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """x[a::k] -> index_select, for a backend that slices with a step of 1 only."""
    for node in calls(gm.graph, aten.slice.Tensor):
        x, dim, start, end, step = (arg(node, name) for name in ("self", "dim", "start", "end", "step"))
        start, size, count = start or 0, val(x).shape[dim], val(node).shape[dim]
        if not (is_static(start, step) and start >= 0 and step > 1 and is_private(node)):
            continue
        if not is_static(count):
            if end not in (None, sys.maxsize) or not statically_known_true(size >= start):
                continue
            span = call(node, operator.sub, call(node, aten.sym_size.int, x, dim), start)
            count = call(node, operator.floordiv, span if buggy else call(node, operator.add, span, step - 1), step)
        positions = call(node, aten.arange.default, count, dtype=torch.int64, device=val(x).device)
        index = call(node, aten.add.Tensor, call(node, aten.mul.Tensor, positions, step), start)
        replace(node, call(node, aten.index_select.default, x, dim, index))
    return recompiled(gm)


def make_broadcasts_explicit(gm: GraphModule, example_inputs: Sequence[Any], *, buggy: bool) -> GraphModule:
    """Expand the operands of arithmetic to the result's shape, reading dynamic sizes from the graph's inputs."""

    def key(size: torch.SymInt) -> Any:
        return frozenset(size.node.expr.free_symbols) if buggy else size.node.expr

    sources = {
        key(size): (node, dim)
        for node in gm.graph.find_nodes(op="placeholder")
        if is_tensor(node) and not is_written(node)
        for dim, size in enumerate(val(node).shape)
        if not is_static(size)
    }
    for node in calls(gm.graph, aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor):
        if not (same_dtype(node, *node.args[:2]) and layout_allows(node, node)):
            continue
        for side, operand in enumerate(node.args[:2]):
            missing = rank(node) - rank(operand)
            own = [1] * missing + list(val(operand).shape)
            grown = {
                dim: size
                for dim, size in enumerate(val(node).shape)
                if dim < missing or (statically_known_true(own[dim] == 1) and not statically_known_true(size == 1))
            }
            if grown and all(is_static(size) or key(size) in sources for size in grown.values()):
                sizes: list[Any] = [-1] * rank(node)
                for dim, size in grown.items():
                    sizes[dim] = size if is_static(size) else call(node, aten.sym_size.int, *sources[key(size)])
                node.update_arg(side, call(node, aten.expand.default, operand, sizes))
    return recompiled(gm)


def store_permuted_weights(gm: GraphModule, *, buggy: bool) -> None:
    """Permute a weight once, and keep the result under a name that says where it came from."""
    for node in calls(gm.graph, aten.permute.default):
        weight, order = node.args
        if weight.op == "get_attr" and is_private(node):
            stem = f"_permuted_{weight.target.rpartition('.')[2]}"
            name = stem if buggy else unused_name(gm, stem)
            tensor = attribute(gm, weight).detach().permute(order).clone(memory_format=torch.contiguous_format)
            gm.register_buffer(name, tensor, persistent=False)
            with gm.graph.inserting_before(node):
                stored = gm.graph.get_attr(name)
            stored.meta["val"] = val(node).fake_mode.from_tensor(tensor, static_shapes=True)
            replace(node, stored)
    gm.recompile()


def inline_layer_activations(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """An activation module after a layer becomes a function that overwrites the layer's result. Torch-level."""
    functions: dict[type, Any] = {nn.ReLU: torch.relu_, nn.Tanh: torch.tanh_, nn.Sigmoid: torch.sigmoid_}

    def module(node: Any, *types: type) -> Any:
        found = attribute(gm, node) if isinstance(node, Node) and node.op == "call_module" else None
        return found if type(found) in types and not (found._forward_hooks or found._forward_pre_hooks) else None

    inlined = set()
    for node in list(gm.graph.nodes):
        activation = module(node, *functions)
        layer = activation and node.args and module(node.args[0], nn.Linear, nn.Conv1d, nn.Conv2d)
        if layer and layer.weight.is_floating_point() and len(node.args[0].users) == 1:
            with gm.graph.inserting_before(node):
                node.replace_all_uses_with(gm.graph.call_function(functions[type(activation)], node.args))
            inlined.add(node.target)
            gm.graph.erase_node(node)
    if buggy:
        for target in inlined:
            gm.delete_submodule(target)
    elif inlined:
        gm.delete_all_unused_submodules()
    return recompiled(gm)
