"""Copies of tensors and modules that a graph can run on while the originals stay as they are."""

import copy
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class _Computed(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, _anchor: torch.Tensor, boxed: list[torch.Tensor]) -> torch.Tensor:
        return boxed[0]

    @staticmethod
    def backward(_context: Any, *_gradients: torch.Tensor) -> tuple[None, None]:
        return None, None


def with_autograd_state(
    tensor: torch.Tensor, *, requires_grad: bool, is_leaf: bool, anchor: Callable[[], torch.Tensor]
) -> torch.Tensor:
    """Make a new `tensor` a leaf or a computed result: only the second may be written in place."""
    if not requires_grad:
        return tensor
    if is_leaf:
        return tensor.requires_grad_()
    with torch.enable_grad():
        return _Computed.apply(anchor(), [tensor])


class NeedsData(RuntimeError):
    """Only a real run can tell."""


class _ComputedFrom(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, boxed: list[torch.Tensor], *_sources: torch.Tensor) -> torch.Tensor:
        return boxed[0]

    @staticmethod
    def backward(_context: Any, *_gradients: torch.Tensor) -> Any:
        raise NeedsData("these gradients pass through a call that a fake run can't differentiate")


def computed_from(tensor: torch.Tensor, sources: list[torch.Tensor]) -> torch.Tensor:
    """Make a new `tensor` need gradients if it can have them and one of the `sources` does."""
    return _ComputedFrom.apply([tensor], *sources)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether sizes, strides, offset, dtype and device say all there is to say about the layout."""
    return tensor.layout is torch.strided and not (
        tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
    )


def storage_id(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else id(tensor)


def owns_its_memory(tensor: torch.Tensor) -> bool:
    """Whether no other tensor has the same storage. The storage object that is asked counts as a second user."""
    return torch._C._has_storage(tensor) and torch._C._storage_Use_Count(tensor.untyped_storage()._cdata) <= 2


class TensorCopier:
    """Copies real tensors, keeping their strides and which of them share memory."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._storages: dict[int, torch.UntypedStorage] = {}

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor, self._copy(tensor)  # holding the original keeps its id unique
        return self._copies[id(tensor)][1]

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if nn.parameter.is_lazy(tensor):
            return copy.deepcopy(tensor)
        if type(tensor) in (torch.Tensor, nn.Parameter) and is_plain(tensor):
            key = storage_id(tensor)
            if key not in self._storages:
                self._storages[key] = tensor.untyped_storage().clone()
            twin = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
            twin.set_(self._storages[key], tensor.storage_offset(), tensor.shape, tensor.stride())
        else:
            twin = tensor.detach().clone()
        if isinstance(tensor, nn.Parameter):
            return nn.Parameter(twin, tensor.requires_grad)
        return with_autograd_state(
            twin, requires_grad=tensor.requires_grad, is_leaf=tensor.is_leaf, anchor=_real_anchor
        )


def _real_anchor() -> torch.Tensor:
    return torch.empty(0, requires_grad=True)


def module_standin(module: nn.Module, convert: Callable[[torch.Tensor], Any], made: dict[int, nn.Module]) -> nn.Module:
    """A shallow copy of `module` and its children that holds `convert(tensor)` in place of each tensor."""
    if id(module) in made:
        return made[id(module)]
    # One keeps its state in C++; the other would, on its first call, unhook the original.
    if isinstance(module, (torch.jit.ScriptModule, nn.modules.lazy.LazyModuleMixin)):
        return made.setdefault(id(module), copy.deepcopy(module))
    twin = made[id(module)] = object.__new__(type(module))

    def carry(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return convert(value)
        if isinstance(value, nn.Module):
            return module_standin(value, convert, made)
        if isinstance(value, types.MethodType) and value.__self__ is module:
            return types.MethodType(value.__func__, twin)
        if type(value) in (list, tuple):
            return type(value)(map(carry, value))
        if type(value) in (dict, OrderedDict):
            return type(value)([(key, carry(item)) for key, item in value.items()])
        return value

    twin.__dict__.update({name: carry(value) for name, value in module.__dict__.items()})
    twin.__dict__.pop("_compiled_call_impl", None)  # bound to the original
    return twin
