"""Takes apart the Python objects that a graph must build anew on each call, such as a dataclass of results."""

import enum
import gc
import types
from typing import Any

import torch
from torch import nn

from fxlab.tracing._tracer.stand_ins import STAND_INS

_SHARED = (
    type,
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    types.ModuleType,
    nn.Module,
    enum.Enum,
)


def holds_data(value: Any) -> bool:
    """Whether a tensor or a stand-in is part of `value`."""
    pending, seen = [value], set()
    while pending:
        part = pending.pop()
        if type(part) in STAND_INS or isinstance(part, torch.Tensor):
            return True
        if id(part) not in seen and not isinstance(part, _SHARED):
            seen.add(id(part))
            pending += gc.get_referents(part)
    return False


def parts(value: Any) -> tuple:
    """What `runtime.rebuild` needs, by the protocol that `copy` and `pickle` use."""
    if type(value) is dict:
        return dict, (), None, [], list(value.items())
    make, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
    return make, args, state, list(items or ()), list(pairs or ())


def closed_over(function: Any) -> list[Any]:
    return gc.get_referents(*function.__closure__ or ()) if isinstance(function, types.FunctionType) else []
