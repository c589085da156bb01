"""Keeping the symbols of a new run tied to those the graph already has."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import (
    DimDynamic,
    ShapeEnv,
    _free_unbacked_symbols_with_path,
    free_unbacked_symbols,
)
from torch.utils import _pytree as pytree
from torch.utils._sympy.numbers import int_oo

from fxlab.passes._shapes.metadata import expression_of
from fxlab.passes._shapes.trees import SYM_TYPES, instances

_ITEM = ("item", torch.ops.aten.item.default, torch.ops.aten._local_scalar_dense.default)


def _old_value(node: fx.Node) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


def link_size_inputs(graph: fx.Graph, values: list[Any], shapes: Sequence[Any], shape_env: Any) -> list[Any]:
    """Make symbolic the integer inputs that were so at capture. Dynamo passes each size of a tensor as one."""
    placeholders = graph.find_nodes(op="placeholder")
    sizes = {
        old.node._expr: new
        for node, shape in zip(placeholders, shapes)
        for old, new in zip(getattr(_old_value(node), "shape", ()), shape)
        if isinstance(old, torch.SymInt)
    }
    linked = []
    for node, value in zip(placeholders, values):
        old = _old_value(node)
        if type(value) is int and isinstance(old, torch.SymInt):
            size = sizes.get(old.node._expr)
            is_that_size = size is not None and value == (size if type(size) is int else size.node.hint)
            value = size if is_that_size else _new_integer(value, node.name, shape_env)
        linked.append(value)
    return linked


def known_scalars(graph: fx.Graph, inputs: list[Any], shape_env: ShapeEnv | None) -> dict[int, Any]:
    """By position, the value of each 0-d input that the capture read as a known number.

    Dynamo passes a float such as `eps` that way, and the graph may branch on it.
    Given a ShapeEnv, integers are symbolic.
    """
    scalars = {}
    for position, (node, tensor) in enumerate(zip(graph.find_nodes(op="placeholder"), inputs)):
        if type(tensor) is torch.Tensor and tensor.dim() == 0 and any(map(_is_known_item, node.users)):
            with unset_fake_temporarily():
                value = tensor.item()
            scalars[position] = _new_integer(value, node.name, shape_env) if shape_env and type(value) is int else value
    return scalars


def _is_known_item(node: fx.Node) -> bool:
    old = _old_value(node)
    return node.target in _ITEM and (
        isinstance(old, (int, float)) or (isinstance(old, SYM_TYPES) and not free_unbacked_symbols(old.node._expr))
    )


def _new_integer(value: int, name: str, shape_env: ShapeEnv) -> Any:
    from torch._dynamo.source import ConstantSource  # dynamo takes a second to import

    source = ConstantSource(f"{name}_{len(shape_env.var_to_range)}")
    symbol = shape_env.create_unspecified_symbol(value, source, DimDynamic.DYNAMIC)
    return shape_env.create_symintnode(symbol, hint=value, source=source)


def unknown_size(shape_env: ShapeEnv | None, candidates: Sequence[Any] = ()) -> torch.SymInt:
    """A new data-dependent size or stride, which lies among the `candidates` if there are any."""
    shape_env = required(shape_env)
    size = shape_env.create_unbacked_symint()
    ranges = [shape_env.bound_sympy(sympy.sympify(expression_of(each))) for each in candidates]
    lower, upper = min((each.lower for each in ranges), default=0), max((each.upper for each in ranges), default=int_oo)
    shape_env.constrain_symbol_range(size.node.expr, max(lower, 0), upper)
    return size


def unknown_number(shape_env: ShapeEnv | None, like: Any) -> Any:
    """A new data-dependent number of the same kind as `like`."""
    shape_env = required(shape_env)
    if isinstance(like, (bool, torch.SymBool)):
        return shape_env.create_unbacked_symbool()
    is_float = isinstance(like, (float, torch.SymFloat))
    return shape_env.create_unbacked_symfloat() if is_float else shape_env.create_unbacked_symint()


def required(shape_env: ShapeEnv | None) -> ShapeEnv:
    if shape_env is None:
        raise ValueError("the result depends on data, which needs FakeTensorMode(shape_env=ShapeEnv())")
    return shape_env


def take_new_symbols(shape_env: ShapeEnv | None) -> set[sympy.Symbol]:
    """The data-dependent symbols made since the last call."""
    if shape_env is None:
        return set()
    pending = set(shape_env.pending_fresh_unbacked_symbols)
    shape_env.pending_fresh_unbacked_symbols.clear()
    return pending


def bind_symbols(node: fx.Node, result: Any, pending: set[sympy.Symbol], shape_env: Any) -> dict[sympy.Symbol, Any]:
    """Those of the `pending` symbols that `result` holds, as `meta["unbacked_bindings"]` lists them."""
    # A leaf module may use a symbol up inside itself; what doesn't reach the result needs no binding.
    bindings = _free_unbacked_symbols_with_path(result, (), shape_env=shape_env, pending=pending)
    if _was_traced_with(node, shape_env):
        # Under its old name a symbol keeps the ranges and asserts that the ShapeEnv holds for it.
        old_names = {pytree.keystr(path): old for old, path in (node.meta.get("unbacked_bindings") or {}).items()}
        for new, path in list(bindings.items()):
            old = old_names.get(pytree.keystr(path))
            if old is not None and not free_unbacked_symbols(shape_env.replacements.get(new, sympy.S.Zero)):
                old = shape_env.unbacked_renamings.get(old, old)
                shape_env._rename_unbacked_to(new, old)
                bindings[old] = bindings.pop(new)
    return bindings


def _was_traced_with(node: fx.Node, shape_env: ShapeEnv) -> bool:
    parts = instances((torch.Tensor, *SYM_TYPES), _old_value(node))
    owners = (getattr(part, "fake_mode", None) if isinstance(part, torch.Tensor) else part.node for part in parts)
    return any(getattr(owner, "shape_env", None) is shape_env for owner in owners)
