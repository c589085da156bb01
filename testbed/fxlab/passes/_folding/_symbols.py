"""The data-dependent symbols in a graph's metadata, which turn into numbers when the data is constant."""

from collections.abc import Mapping
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.experimental.sym_node import SymNode
from torch.fx.passes.shape_prop import TensorMetadata
from torch.utils._pytree import key_get

from fxlab.passes._shapes.trees import SYM_TYPES


def symbol_values(node: Node, value: Any) -> dict[Any, Any]:
    """What the node's value says about symbols. A symbol may be bound under one name and used under another."""
    meta = node.meta
    example: Any = meta.get("val", meta.get("example_value", meta.get("tensor_meta")))
    if type(example) is FakeTensor and not example._has_symbolic_sizes_strides:
        return {}
    found = {symbol: key_get(value, path) for symbol, path in (meta.get("unbacked_bindings") or {}).items()}
    are_tensors = isinstance(example, FakeTensor | TensorMetadata) and isinstance(value, torch.Tensor)
    for size, number in zip(example.shape, value.shape) if are_tensors and not value.is_nested else [(example, value)]:
        if type(size) in SYM_TYPES and size.node.hint is None and size.node.expr.is_Symbol:
            found[size.node.expr] = number
    return found


def settled(leaf: Any, symbols: Mapping[Any, Any]) -> Any:
    """`leaf` with numbers in place of these symbols."""
    if isinstance(leaf, TensorMetadata):
        shape, stride = (tuple(settled(size, symbols) for size in sizes) for sizes in (leaf.shape, leaf.stride))
        return leaf._replace(shape=torch.Size(shape), stride=stride)
    if isinstance(leaf, FakeTensor) and leaf._has_symbolic_sizes_strides and leaf.layout is torch.strided:
        old = (*leaf.shape, *leaf.stride())
        new = [settled(size, symbols) for size in old]
        if all(before is after for before, after in zip(old, new)):
            return leaf
        with leaf.fake_mode:
            fresh = torch.empty_strided(new[: leaf.dim()], new[leaf.dim() :], dtype=leaf.dtype, device=leaf.device)
        return fresh.requires_grad_(leaf.requires_grad)
    if not isinstance(leaf, SYM_TYPES) or symbols.keys().isdisjoint(leaf.node.expr.free_symbols):
        return leaf
    node = leaf.node
    expr = node.expr.subs(symbols)
    return type(leaf)(SymNode(expr, node.shape_env, node.pytype, None)) if expr.free_symbols else node.pytype(expr)
