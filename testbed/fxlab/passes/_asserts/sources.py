"""Where in a graph the value of each symbol can be read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

SYM_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)

# One move from a value toward a symbol, such as ("item", 0), ("size", 1) or ("divide", 2).
Step = tuple[str, Any]
Path = tuple[Step, ...]


class SymbolSource(NamedTuple):
    node: fx.Node
    path: Path


def value_key(node: fx.Node) -> str:
    return "example_value" if "example_value" in node.meta and "val" not in node.meta else "val"


def value_of(node: fx.Node) -> Any:
    return node.meta.get(value_key(node))


def original(symbol: sympy.Symbol, shape_env: ShapeEnv) -> sympy.Symbol:
    """The name a symbol had before retracing renamed it."""
    while symbol in shape_env.unbacked_renamings:
        symbol = shape_env.unbacked_renamings[symbol]
    return symbol


def with_original_names(expr: sympy.Basic, shape_env: ShapeEnv) -> sympy.Basic:
    if not shape_env.unbacked_renamings:
        return expr
    return expr.xreplace({s: original(s, shape_env) for s in expr.free_symbols if s in shape_env.unbacked_renamings})


def symbolic_parts(value: Any, path: Path = ()) -> Iterator[tuple[Any, Path]]:
    """Every symbolic scalar's SymNode inside `value`, with the way to it."""
    if isinstance(value, SYM_TYPES):
        if isinstance(value.node, SymNode):
            yield value.node, path
    elif isinstance(value, torch.Tensor):
        yield from _tensor_parts(value, path)
    elif isinstance(value, (tuple, list, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from symbolic_parts(item, (*path, ("item", key)))


def _tensor_parts(tensor: torch.Tensor, path: Path) -> Iterator[tuple[Any, Path]]:
    if tensor._has_symbolic_sizes_strides:
        for dim, size in enumerate(tensor.shape):
            yield from symbolic_parts(size, (*path, ("size", dim)))
        if tensor.layout is torch.strided:
            for dim, stride in enumerate(tensor.stride()):
                yield from symbolic_parts(stride, (*path, ("stride", dim)))
            yield from symbolic_parts(tensor.storage_offset(), (*path, ("offset", None)))
    if is_traceable_wrapper_subclass(tensor):
        for name in tensor.__tensor_flatten__()[0]:
            yield from symbolic_parts(getattr(tensor, name), (*path, ("attribute", name)))


def find_sources(graph: fx.Graph, shape_env: ShapeEnv, wanted: set[sympy.Symbol]) -> dict[sympy.Symbol, SymbolSource]:
    """The first node from which each of the `wanted` symbols can be read."""
    sources: dict[sympy.Symbol, SymbolSource] = {}
    for node in graph.nodes:
        if len(sources) == len(wanted) or node.op == "output":
            break
        for name, path in _symbols_at(node, shape_env, sources):
            symbol = original(name, shape_env)
            if symbol in wanted and symbol not in sources:
                sources[symbol] = SymbolSource(node, path)
    return sources


def _symbols_at(
    node: fx.Node, shape_env: ShapeEnv, known: dict[sympy.Symbol, SymbolSource]
) -> Iterator[tuple[sympy.Symbol, Path]]:
    parts = list(symbolic_parts(value_of(node)))
    if any(part.shape_env is not shape_env for part, _ in parts):
        return
    # `_expr`, not `expr`: once `u0 == 5` is assumed `expr` reads 5, and 5 == 5 checks nothing.
    for part, path in parts:
        if part._expr.is_Symbol:
            yield part._expr, path
    for symbol, keys in (node.meta.get("unbacked_bindings") or {}).items():
        bound_path = _binding_path(keys)
        if bound_path is not None and all(s in known for s in divisor_symbols(bound_path, shape_env)):
            yield symbol, bound_path
    for part, path in parts:
        if not part._expr.is_Symbol:
            yield from _solved(part, path, is_input=node.op == "placeholder")


def _solved(part: Any, path: Path, *, is_input: bool) -> Iterator[tuple[sympy.Symbol, Path]]:
    """The symbol behind a boolean (`u0 == 1`) or behind a derived input size (`2*s0 + 1`)."""
    expr = part._expr
    if isinstance(expr, sympy.Eq) and expr.lhs.is_Symbol and expr.rhs == 1:
        bounds = part.shape_env.var_to_range.get(expr.lhs) if part.shape_env else None
        if bounds is not None and bounds.lower >= 0 and bounds.upper <= 1:
            yield expr.lhs, (*path, ("integer", None))
    elif is_input and part.is_int():
        shift, scaled = expr.as_coeff_Add()
        scale, symbol = scaled.as_coeff_Mul()
        if symbol.is_Symbol and scale.is_Integer and shift.is_Integer:
            steps = [step for step, idle in ((("subtract", shift), 0), (("divide", scale), 1)) if step[1] != idle]
            yield symbol, (*path, *steps)


def divisor_symbols(path: Path, shape_env: ShapeEnv) -> set[sympy.Symbol]:
    return {original(s, shape_env) for kind, operand in path if kind == "divide" for s in operand.free_symbols}


def _binding_path(keys: tuple[Any, ...]) -> Path | None:
    """An `unbacked_bindings` key path as steps, or None if it has a kind of key unknown here."""
    steps: list[Step] = []
    remaining = iter(keys)
    for key in remaining:
        kind = type(key).__name__
        if kind == "SequenceKey":
            steps.append(("item", key.idx))
        elif kind == "CallMethodKey" and key.name in ("size", "stride"):
            steps.append((key.name, next(remaining).idx))
        elif kind == "CallMethodKey" and key.name == "storage_offset":
            steps.append(("offset", None))
        elif kind == "InnerTensorKey":
            steps.append(("attribute", key.inner_name))
        elif kind == "ConvertIntKey":
            steps.append(("integer", None))
        elif kind == "DivideByKey":
            divisor = key.divisor
            steps.append(
                ("divide", divisor.node._expr if isinstance(divisor, torch.SymInt) else sympy.Integer(divisor))
            )
        else:
            return None
    return tuple(steps)
