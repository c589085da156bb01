"""A sketch of `edge`: one of `core`, with the changes that `to_edge` makes to such a graph."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import fx

from fxlab.irs.sketch import Level, Sketch, SketchRecorder, out_of_place
from fxlab.irs.whole import core_table

aten = torch.ops.aten
# `to_edge` casts the operands of these to the result's dtype.
_UNMIXED = (
    aten.add.Tensor,
    aten.mul.Tensor,
    aten.sub.Tensor,
    aten.div.Tensor,
    aten.div.Tensor_mode,
    aten.minimum.default,
)


@cache
def _decompositions() -> Mapping[Any, Callable[..., Any]]:
    return {**core_table(), **torch._decomp.get_decompositions([aten.linalg_vector_norm.default])}


@cache
def edge_verifier() -> Any:
    from executorch.exir import EdgeCompileConfig
    from executorch.exir.verification.verifier import EXIREdgeDialectVerifier

    return EXIREdgeDialectVerifier(EdgeCompileConfig(_check_ir_validity=False), class_only=True)


@cache
def _edge_operator(op: Any, skips_dim_order: bool) -> tuple[Any, bool]:
    """The edge dialect's, and whether it takes a `dim_order`."""
    from executorch.exir.passes.dim_order_ops_registry import DimOrderOpsMap
    from executorch.exir.passes.replace_aten_with_edge_pass import aten_to_edge, should_lower_to_edge

    if op.is_view:
        op = getattr(getattr(aten, f"{op._opname}_copy"), op._overloadname)
    op = aten_to_edge(op) if should_lower_to_edge(op) else op
    return (op, False) if skips_dim_order or op not in DimOrderOpsMap else (DimOrderOpsMap[op], True)


def _like(recorder: SketchRecorder, node: fx.Node, old: Any, dtype: torch.dtype | None = None) -> None:
    """Gives the node a contiguous value of the old one's shape."""
    if isinstance(old, torch.Tensor):
        recorder.bind(node, torch.empty(old.shape, dtype=dtype or old.dtype))


def _numbers_as_buffers(recorder: SketchRecorder, node: fx.Node) -> None:
    for position, (argument, value) in enumerate(zip(node.target._schema.arguments, node.args)):  # type: ignore[union-attr]
        if isinstance(value, int | float) and isinstance(argument.type, torch.TensorType):
            name, number = f"_lifted_tensor_constant{len(recorder.buffers)}", torch.tensor(value)
            recorder.buffers.add(name)
            recorder.weights[id(number)] = name, number
            node.update_arg(position, buffer := recorder.argument(number))
            buffer.meta["val"].constant = number


def _cast_operands(recorder: SketchRecorder, node: fx.Node) -> None:
    dtype = node.meta["val"].dtype
    for position, operand in enumerate(node.args[:2]):
        if isinstance(operand, fx.Node) and operand.meta["val"].dtype != dtype:
            cast = recorder.graph.call_function(aten._to_copy.default, (operand,), {"dtype": dtype})
            _like(recorder, cast, operand.meta["val"], dtype)
            _lower(recorder, cast)
            node.update_arg(position, cast)


def _does_nothing(node: fx.Node) -> bool:
    if node.target not in (aten.slice.Tensor, aten.slice_copy.Tensor, aten._to_copy.default):
        return False
    given, result = node.all_input_nodes[0].meta["val"], node.meta["val"]
    return (given.shape, given.dtype) == (result.shape, result.dtype)


def _lower(recorder: SketchRecorder, node: fx.Node) -> None:
    node.target, takes_dim_order = _edge_operator(node.target, aten._to_copy.default in recorder.kept)
    if takes_dim_order:
        kept = {name: value for name, value in node.kwargs.items() if name != "memory_format"}
        node.kwargs = kept | {"dim_order": list(node.meta["val"].dim_order())}


def _to_edge(recorder: SketchRecorder) -> None:
    graph = recorder.graph
    for node in [node for node in graph.nodes if isinstance(node.target, torch._ops.OpOverload)]:
        node.target = out_of_place(node.target)
        if _does_nothing(node):
            node.replace_all_uses_with(node.all_input_nodes[0])
            continue
        with graph.inserting_before(node):
            _numbers_as_buffers(recorder, node)
            if node.target in _UNMIXED:
                _cast_operands(recorder, node)
        if node.target.is_view:
            _like(recorder, node, node.meta["val"])
        _lower(recorder, node)
    for node in reversed(graph.nodes):
        if node.op in ("call_function", "get_attr") and not node.users:
            graph.erase_node(node)


EDGE_SKETCH = Sketch.of(
    "edge", Level(_decompositions, functional=True, finish=_to_edge, verifier=edge_verifier), keeps=True
)
