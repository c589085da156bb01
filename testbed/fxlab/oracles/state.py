"""A module's tensors: finding them, putting them back, and following them through a capture and a pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn


class TensorAttribute(NamedTuple):
    """An attribute that holds a tensor, with what it held at first."""

    owner: Any
    name: str
    original: torch.Tensor
    initial: torch.Tensor
    path: str
    variable: str  # what a reproducer calls the module

    @property
    def source(self) -> str:
        return f"attrgetter({self.path!r})({self.variable})"

    def read(self) -> Any:
        return getattr(self.owner, self.name, self.original)

    def restore(self) -> None:
        if self.read() is not self.original:
            setattr(self.owner, self.name, self.original)
        if self.original.grad_fn is not None and not self.original._is_view():
            self.original.detach_()
        if self.original.shape != self.initial.shape:  # an operator's `out` may have resized it
            self.original.data = self.initial.clone()
        elif not identical(self.original, self.initial):
            self.original.data.copy_(self.initial)


def widened(x: torch.Tensor) -> torch.Tensor:
    """Few operators take float8, and float32 holds each of its values."""
    return x.float() if x.is_floating_point() and x.itemsize == 1 else x


def identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype or first.device != second.device:
        return False
    first, second = widened(first), widened(second)
    return torch.equal(first, second) or bool(((first == second) | (first.isnan() & second.isnan())).all())


def tensors(module: Any) -> Iterator[tuple[str, Any, str, torch.Tensor]]:
    """(path, owner, name, tensor) for parameters, buffers and plain tensor attributes."""
    if not isinstance(module, nn.Module):
        return
    for prefix, owner in module.named_modules(remove_duplicate=False):
        for table in (owner._parameters, owner._buffers, vars(owner)):
            for name, value in table.items():
                if type(value) in (torch.Tensor, nn.Parameter) and value.layout == torch.strided and not value.is_meta:
                    yield f"{prefix}.{name}".removeprefix("."), owner, name, value


def slots(module: Any, variable: str) -> dict[str, TensorAttribute]:
    return {
        path: TensorAttribute(owner, name, value, value.detach().clone(), path, variable)
        for path, owner, name, value in tensors(module)
    }


def follow(before: dict[str, TensorAttribute], after: dict[str, TensorAttribute]) -> dict[str, TensorAttribute]:
    """For each slot of `before`, the one of `after` that took its place: by identity, name or contents.

    A tensor that is gone keeps its old slot, where a lost write shows as a value that never changes.
    """
    by_identity = {
        (slot.original.data_ptr(), slot.initial.shape): slot for slot in after.values() if slot.initial.numel()
    }

    # A graph may keep a shared tensor under only one of its names.
    by_any_name = {id(slot.original): after[path] for path, slot in before.items() if path in after}

    def successor(slot: TensorAttribute) -> TensorAttribute:
        found = by_identity.get((slot.original.data_ptr(), slot.initial.shape))
        found = found or after.get(slot.path) or by_any_name.get(id(slot.original))
        if found is None:
            copies = [other for other in after.values() if identical(other.initial, slot.initial)]
            found = copies[0] if len(copies) == 1 else slot
        return found

    return {path: successor(slot) for path, slot in before.items()}
