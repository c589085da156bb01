"""The functions with which traced graphs read and write state."""

from typing import Any

import torch
from torch.fx.node import has_side_effect

from fxlab.tracing._tracer import _compat, holders
from fxlab.tracing._tracer.errors import TraceError
from fxlab.tracing._tracer.guards import one_node


@has_side_effect
@one_node
def refill(container: Any, contents: Any) -> None:
    """Repeats the program's changes to a list or dict. Only traces saved without a version call it."""
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


def entry(holder: Any, key: Any) -> Any:
    """Reads state. A constant folder would take `getattr` or `getitem` of the graph's attribute for a constant."""
    return holder[key] if isinstance(holder, (dict, tuple, *holders.SEQUENCES)) else getattr(holder, key)


@has_side_effect
def keeps_state(what: str) -> None:
    if torch.compiler.is_exporting():
        raise TraceError(f"The trace keeps state in {what}, and an exported program can't. Make it an argument")


def _may_write(holder: Any, is_argument: bool) -> bool:
    """A run on fake tensors mustn't leave them in real state. Export gives the graph copies of its arguments."""
    if torch.compiler.is_dynamo_compiling():
        return True
    if torch.compiler.is_exporting():
        return is_argument
    return not _compat.in_fake_mode() or any(map(_compat.is_fake, holders.entries(holder).values()))


@has_side_effect
def update(holder: Any, changes: Any, is_argument: bool = False) -> None:
    """Sets a holder's entries, given as pairs of key and value."""
    if _may_write(holder, is_argument):
        for key, value in changes:
            holders.put(holder, key, value)


@has_side_effect
def replace_items(sequence: Any, items: Any, is_argument: bool = False) -> None:
    if _may_write(sequence, is_argument):
        sequence.clear()
        sequence.extend(items)


@has_side_effect
def extend(sequence: Any, items: Any) -> None:
    if _may_write(sequence, is_argument=False):
        sequence.extend(items)


@has_side_effect
def store(attributes: dict[str, Any], name: str, value: torch.Tensor) -> None:
    """`module.name = value`. A graph can't name its own module, so it passes the module's buffer table."""
    if not torch.compiler.is_exporting():
        attributes[name] = value
        return
    # An exported program can only write into a buffer. `replaced` keeps the old value for those who read it.
    old = attributes.get(name)
    if old is None or (old.shape, old.dtype) != (value.shape, value.dtype):
        raise TraceError(f"The trace gives {name!r} another shape or dtype, which an exported program can't do")
    old.copy_(value.detach())


@one_node
def replaced(tensor: torch.Tensor) -> torch.Tensor:
    """An attribute's tensor that `store` is going to replace."""
    return tensor.clone() if torch.compiler.is_exporting() else tensor
