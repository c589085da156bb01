"""Passes that must hold at every size, not only the traced one."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from benchmarks.power.effects import either_is_written, is_private, is_written, layout_allows
from benchmarks.power.rewriting import call, calls, forward, is_ordinary, recompiled, replace
from benchmarks.power.values import arg, hint, is_static, is_tensor, rank, same_dtype, same_shape, val

aten = torch.ops.aten


def resolve_inferred_sizes(program: ExportedProgram, *, buggy: bool) -> ExportedProgram:
    """Write out the -1 in a reshape, for a backend that can't infer it."""
    for node in calls(program.graph, aten.reshape.default, aten.view.default):
        sizes = list(node.args[1])
        if -1 in sizes:
            position = sizes.index(-1)
            inferred = val(node).shape[position]
            if buggy or is_static(inferred):
                sizes[position] = hint(inferred)
                node.update_arg(1, sizes)
    program.graph_module.recompile()
    return program


def drop_noop_reshapes(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """Remove a reshape or expand to the shape that its input already has."""
    for node in calls(gm.graph, aten.reshape.default, aten.view.default, aten.expand.default):
        x = node.args[0]
        unchanged = val(node).shape == val(x).shape if buggy else same_shape(node, x)
        if unchanged and not either_is_written(node, x) and layout_allows(node, x):
            forward(node, x)
    return recompiled(gm)


def reuse_size_arithmetic(graph: Graph, *, buggy: bool) -> None:
    """Use an earlier size in place of computing an equal one."""
    targets = (aten.sym_size.int, aten.sym_numel.default, operator.add, operator.sub, operator.mul, operator.floordiv)

    def equal(a: torch.SymInt, b: torch.SymInt) -> bool:
        return hint(a) == hint(b) if buggy else statically_known_true(a == b)

    known: list[Node] = []
    for node in filter(is_ordinary, list(graph.nodes)):
        if node.target in targets and isinstance(val(node), torch.SymInt):
            if earlier := next((other for other in known if equal(val(other), val(node))), None):
                node.replace_all_uses_with(earlier)
                graph.erase_node(node)
            else:
                known.append(node)


def drop_empty_cat_inputs(gm: GraphModule, *, buggy: bool) -> bool:
    """Leave out of a concatenation the tensors that add nothing."""

    def is_empty(size: Any) -> bool:
        return not statically_known_true(size > 0) if buggy else statically_known_true(size == 0)

    changed = False
    for node in gm.graph.find_nodes(op="call_function", target=aten.cat.default):
        parts = node.args[0]
        # Empty vectors may be joined along any dim, even one that they lack.
        has_dim = -rank(node) <= arg(node, "dim") < rank(node)
        # From four dims up, even an empty input has a say in the result's memory format.
        if has_dim and same_dtype(node, *parts) and all(rank(part) == rank(node) < 4 for part in parts):
            kept = [part for part in parts if not is_empty(val(part).shape[arg(node, "dim")])]
            if 0 < len(kept) < len(parts):
                node.update_arg(0, kept)
                changed = True
    gm.recompile()
    return changed


def flatten_to_reshape(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """flatten -> reshape, with -1 for the merged dims."""
    for node in calls(gm.graph, aten.flatten.using_ints):
        x = node.args[0]
        if rank(node) >= rank(x):
            continue
        start, end = (arg(node, name) % rank(x) for name in ("start_dim", "end_dim"))
        kept = {dim: size for dim, size in enumerate(val(x).shape) if not start <= dim <= end}
        if buggy or all(statically_known_true(size > 0) for size in kept.values()):
            sizes = [size if is_static(size) else call(node, aten.sym_size.int, x, dim) for dim, size in kept.items()]
            forward(node, call(node, aten.reshape.default, x, [*sizes[:start], -1, *sizes[start:]]))
    return recompiled(gm)


def normalise_negative_indices(gm: GraphModule, example_inputs: Sequence[Any], *, buggy: bool) -> GraphModule:
    """x[-1] -> x[size - 1], for a backend that counts from the front only."""
    for node in calls(gm.graph, aten.select.int):
        x, dim, index = node.args
        size = val(x).shape[dim]
        if is_static(index) and index < 0 and (buggy or is_static(size)):
            node.update_arg(2, hint(size) + index)
    return recompiled(gm)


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
