"""Copies of the Python objects, such as key-value caches, that a graph reads tensors from and may assign to."""

import copy
import dataclasses
import enum
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

_SHARED = (torch.Tensor, nn.Module, type, enum.Enum, types.FunctionType, types.MethodType, types.ModuleType)


def is_object(value: Any) -> bool:
    """Whether this is an instance with fields of its own, other than a container or one of torch's."""
    has_fields = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    is_container = isinstance(value, (tuple, list, dict)) or _is_registered_record(value)
    is_torchs = type(value).__module__.partition(".")[0] == "torch"
    return has_fields and not (is_container or is_torchs or isinstance(value, _SHARED))


def _is_registered_record(value: Any) -> bool:
    """Other classes that pytree knows may compute with their tensors as they are put together."""
    return type(value) in pytree.SUPPORTED_NODES and dataclasses.is_dataclass(value)


class ObjectCopier(TorchFunctionMode):
    """Copies each object once, with `convert(tensor)` in place of each tensor in it."""

    def __init__(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._convert = convert
        self._memo: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self, value))
        if type(value) is dict:
            return {key: self(item) for key, item in value.items()}
        if not is_object(value):
            return value
        try:
            with self:
                return copy.deepcopy(value, self._memo)
        except TypeError:  # it holds a lock or a file, and the graph gets the object itself
            return value

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._convert(args[0]) if function is torch.Tensor.__deepcopy__ else function(*args, **(kwargs or {}))
