"""Rewrites that depend on dtypes and type promotion."""

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from benchmarks.power.effects import can_forward
from benchmarks.power.rewriting import call, calls, forward, producer, recompiled, replace
from benchmarks.power.values import (
    FLOATS,
    INTEGERS,
    WIDE_FLOATS,
    arg,
    is_number,
    is_tensor,
    rank,
    same_dtype,
    val,
)

aten = torch.ops.aten


def _promotes_to(narrow: torch.dtype, wide: torch.dtype) -> bool:
    """Torch promotes no float8."""
    is_float8 = any(dtype.is_floating_point and dtype.itemsize == 1 for dtype in (narrow, wide))
    return not is_float8 and torch.promote_types(narrow, wide) == wide


def _holds_every_value(wide: torch.dtype, narrow: torch.dtype) -> bool:
    same_kind = wide.is_floating_point == narrow.is_floating_point
    return narrow is torch.bool or (same_kind and _promotes_to(narrow, wide))


def collapse_cast_chains(gm: GraphModule, *, buggy: bool) -> GraphModule:
    """x.to(a).to(b) -> x.to(b), where the first cast loses nothing."""
    for node in calls(gm.graph, aten.to.dtype):
        inner = producer(node.args[0], node, aten.to.dtype)
        if not inner:
            continue
        source, middle, result = (val(each).dtype for each in (inner.args[0], inner, node))
        lossless = middle.itemsize >= source.itemsize if buggy else _holds_every_value(middle, source)
        # What an out-of-range float becomes as an integer depends on the float's width.
        defined = not (source in FLOATS and result in INTEGERS)
        if lossless and defined and middle not in (source, result):
            replace(node, call(node, aten._to_copy.default, inner.args[0], dtype=result))
    return recompiled(gm)


def drop_multiply_by_one(gm: GraphModule, *, buggy: bool) -> bool:
    """x * 1 -> x, and x / 1 -> x."""
    changed = False
    for node in calls(gm.graph, aten.mul.Tensor, aten.div.Tensor):
        x, factor = node.args
        if is_number(factor) and factor == 1 and (buggy or same_dtype(node, x)) and can_forward(node, x):
            forward(node, x)
            changed = True
    gm.recompile()
    return changed


def drop_promoting_casts(graph: Graph, *, buggy: bool) -> Graph:
    """x.to(y.dtype) + y -> x + y, where type promotion makes the same cast."""
    for node in calls(graph, aten.add.Tensor, aten.mul.Tensor):
        for side in (0, 1):
            cast, other = producer(node.args[side], node, aten.to.dtype), node.args[1 - side]
            if not (cast and same_dtype(node, cast, other, among=(*WIDE_FLOATS, torch.int32, torch.int64))):
                continue
            source, result = val(cast.args[0]).dtype, val(node).dtype
            if source != result and _promotes_to(source, result) and (buggy or rank(other) > 0):
                operands = (other, cast.args[0]) if side else (cast.args[0], other)
                replace(node, call(node, node.target, *operands, **node.kwargs))
                break
    return graph


def scalars_to_tensors(program: ExportedProgram, *, buggy: bool) -> ExportedProgram:
    """Turn scalar operands into 0-d tensors, for a backend whose kernels take tensors only."""
    for node in calls(program.graph, aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor):
        x, scalar = node.args[:2]
        if is_number(scalar) and abs(scalar) < 2**31 and same_dtype(node, among=(*WIDE_FLOATS, torch.int64)):
            dtype = val(x).dtype if buggy else val(node).dtype
            lifted = call(node, aten.scalar_tensor.default, scalar, dtype=dtype, device=val(x).device)
            replace(node, call(node, node.target, x, lifted, **node.kwargs))
    program.graph_module.recompile()
    return program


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
