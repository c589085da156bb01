"""Matching a call's arguments to a graph's placeholders, as calling the module would."""

import inspect
from typing import Any

from torch import fx
from torch.fx._pytree import tree_flatten_spec
from torch.utils import _pytree as pytree


def placeholder_values(gm: fx.GraphModule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    placeholders = gm.graph.find_nodes(op="placeholder")
    info = getattr(gm.graph._codegen, "pytree_info", None)
    try:
        if info is None:
            return _bind([(node.target, node.args) for node in placeholders], args, kwargs)
        values = _bind([(name, ()) for name in info.orig_args if name != "self"], args, kwargs)
        flat = _flatten(gm.graph, values, info.in_spec)
        if len(flat) != len(placeholders):
            raise TypeError(f"they hold {len(flat)} values and the graph takes {len(placeholders)}")
    except (TypeError, RuntimeError, KeyError, IndexError) as error:
        raise TypeError(f"the arguments don't fit the graph's inputs: {error}") from error
    return flat


def _bind(parameters: list[tuple[str, tuple[Any, ...]]], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """One value for each (name, optional default)."""
    if not kwargs and len(args) == len(parameters) and not any(name.startswith("*") for name, _ in parameters):
        return list(args)
    values, positional, named = [], list(reversed(args)), dict(kwargs)
    for name, default in parameters:
        if name.startswith("**"):
            values.append(named)
            named = {}
        elif name.startswith("*"):
            values.append(tuple(reversed(positional)))  # type: ignore[arg-type]
            positional = []
        elif positional:
            if name in named:
                raise TypeError(f"{name!r} is given twice")
            values.append(positional.pop())
        elif name in named:
            values.append(named.pop(name))
        elif default and default[0] is not inspect.Signature.empty:
            values.append(default[0])
        else:
            raise TypeError(f"{name!r} is missing")
    if positional:
        raise TypeError(f"{len(args)} positional arguments are given and {len(parameters)} are taken")
    if named:
        raise TypeError(f"no input is named {next(iter(named))!r}")
    return values


def _flatten(graph: fx.Graph, values: list[Any], spec: pytree.TreeSpec) -> list[Any]:
    if hasattr(graph._codegen, "in_shuffle_graph"):
        return list(graph._codegen.process_inputs(*values))
    parts = spec.children()
    if spec.type is tuple and [part.type for part in parts] == [tuple, dict] and _width(parts) == len(values):
        count = parts[0].num_children
        return tree_flatten_spec((values[:count], dict(zip(parts[1].context, values[count:]))), spec)
    return tree_flatten_spec(values, spec)


def _width(parts: list[pytree.TreeSpec]) -> int:
    return sum(part.num_children for part in parts)
