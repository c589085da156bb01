"""Passes whose arithmetic is right either way: the bug is in the graph's bookkeeping."""

from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import is_private, is_written
from benchmarks.power.rewriting import call, calls, constant, producer, recompiled, replace, unused_name
from benchmarks.power.values import WIDE_FLOATS, arg, attribute, is_number, layer_type, rank, same_dtype, val

aten = torch.ops.aten


def decompose_linear(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """linear(x, w, b) -> x @ w.t() + b."""
    for node in calls(gm.graph, aten.linear.default):
        x, weight, bias = node.args[0], arg(node, "weight"), arg(node, "bias")
        if rank(weight) == 2 and same_dtype(node, *node.all_input_nodes, among=WIDE_FLOATS):
            transposed = call(node, aten.t.default, weight)
            result = call(node, aten.matmul.default, x, transposed)
            if buggy:
                transposed.meta["val"] = val(weight)
            replace(node, call(node, aten.add.Tensor, result, bias) if bias else result)
    return recompiled(gm)


def decompose_leaky_relu(program: ExportedProgram, *, buggy: bool) -> ExportedProgram:
    """leaky_relu(x) -> where(x > 0, x, x * slope)."""
    for node in calls(program.graph, aten.leaky_relu.default):
        x = node.args[0]
        positive = call(node, aten.gt.Scalar, x, 0)
        result = call(node, aten.where.self, positive, x, call(node, aten.mul.Tensor, x, arg(node, "negative_slope")))
        if buggy:
            positive.meta["val"] = val(node)
        replace(node, result)
    program.graph_module.recompile()
    return program


def square_by_multiplying(gm: GraphModule, *, buggy: bool) -> PassResult:
    """x ** 2 -> x * x."""
    modified = False
    for node in calls(gm.graph, aten.pow.Tensor_Scalar):
        x, exponent = node.args
        is_square = is_number(exponent) and exponent == 2 and same_dtype(node, x)
        rewritten = is_square and replace(node, call(node, aten.mul.Tensor, x, x))
        modified = rewritten if buggy else modified or rewritten
    return PassResult(recompiled(gm), modified)


def reassociate_additions(gm: GraphModule, *, buggy: bool) -> None:
    """(a + b) + c -> a + (b + c)."""
    for node in calls(gm.graph, aten.add.Tensor):
        inner, c = producer(node.args[0], node, aten.add.Tensor), node.args[1]
        if not inner or inner is c or len(inner.users) > 1 or arg(inner, "alpha") != 1 or arg(node, "alpha") != 1:
            continue
        a, b = inner.args[:2]
        if same_dtype(a, b, c, among=WIDE_FLOATS):
            tail = call(inner if buggy else node, aten.add.Tensor, b, c)
            replace(node, call(node, aten.add.Tensor, a, tail))
    gm.recompile()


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
        return attribute(gm, node) if layer_type(gm, node) in types else None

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
