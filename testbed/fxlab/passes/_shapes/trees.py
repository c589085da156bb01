"""Nested arguments and results. Plain containers skip pytree, which would cost more than a remembered operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.immutable_collections import immutable_dict, immutable_list
from torch.utils import _pytree as pytree

from fxlab.passes._shapes.objects import is_object

SYM_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)
NUMBER_TYPES = (int, float, *SYM_TYPES)
ATOMS = frozenset(
    (
        int,
        float,
        bool,
        complex,
        str,
        type(None),
        type(...),
        torch.dtype,
        torch.device,
        torch.layout,
        torch.memory_format,
    )
)
_OPAQUE = ATOMS | {torch.Size, *SYM_TYPES}


def map_instances(kind: type | tuple[type, ...], function: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `function` applied to each `kind` inside it. Containers keep their types."""
    if isinstance(value, kind):
        return function(value)
    container = type(value)
    if container in _OPAQUE:
        return value
    if container is tuple or container is list or container is immutable_list:
        return container([map_instances(kind, function, item) for item in value])
    if container is dict or container is immutable_dict:
        return container({key: map_instances(kind, function, item) for key, item in value.items()})
    if isinstance(value, tuple):
        items = [map_instances(kind, function, item) for item in value]
        return container(*items) if hasattr(value, "_fields") else container(items)
    if container in pytree.SUPPORTED_NODES and not is_object(value):
        return pytree.tree_map_only(kind, function, value, is_leaf=is_object)
    return value


def instances(kind: type | tuple[type, ...], value: Any) -> list[Any]:
    found: list[Any] = []

    def collect(item: Any) -> Any:
        found.append(item)
        return item

    map_instances(kind, collect, value)
    return found


def substitute(argument: Any, values: dict[torch.fx.Node, Any]) -> Any:
    """A node's argument as generated code would pass it: nodes looked up, lists and dicts mutable."""
    kind = type(argument)
    if kind in _OPAQUE:
        return argument
    if isinstance(argument, torch.fx.Node):
        return values[argument]
    if isinstance(argument, list):
        return [substitute(item, values) for item in argument]
    if isinstance(argument, tuple):
        items = [substitute(item, values) for item in argument]
        return kind(*items) if hasattr(argument, "_fields") else tuple(items)
    if isinstance(argument, dict):
        return {key: substitute(item, values) for key, item in argument.items()}
    if kind is slice:
        return slice(*(substitute(end, values) for end in (argument.start, argument.stop, argument.step)))
    return argument
