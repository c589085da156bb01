"""Takes apart the Python objects that a graph must build anew on each call, such as a dataclass of results."""

import enum
import gc
import types
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from fxlab.tracing._tracer import holders
from fxlab.tracing._tracer.stand_ins import STAND_INS, plain

DEEPEST = 12  # levels of nesting followed in state, which may contain itself

_SHARED = (
    type,
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    types.ModuleType,
    types.FrameType,
    nn.Module,
    enum.Enum,
)


def _data(value: Any, *, through_functions: bool) -> Iterator[Any]:
    pending, seen = [value], set()
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if type(part) in STAND_INS or isinstance(part, torch.Tensor):
            yield part
        elif through_functions and isinstance(part, types.FunctionType):
            pending += [*(part.__closure__ or ()), part.__defaults__, part.__kwdefaults__]
        elif through_functions and isinstance(part, (types.MethodType, types.BuiltinMethodType)):
            pending += [part.__self__, getattr(part, "__func__", None)]
        elif not isinstance(part, _SHARED):
            pending += gc.get_referents(part)


def holds_data(value: Any) -> bool:
    """Whether a tensor or a stand-in is part of `value`."""
    return next(_data(value, through_functions=False), None) is not None


def data_in(value: Any) -> list[Any]:
    """The tensors and stand-ins that are part of `value`."""
    return list(_data(value, through_functions=False))


def settle(value: Any) -> None:
    """Puts plain values in place of the stand-ins that the run left in the holders in `value`."""
    pending, seen = [value], set()
    while pending:
        holder = pending.pop()
        if not holders.is_holder(holder) or id(holder) in seen or type(holder) in STAND_INS:
            continue
        seen.add(id(holder))
        for key, item in holders.entries(holder).items():
            if not isinstance(holder, tuple) and needs_settling(item):
                holders.put(holder, key, item := plain(item))
            pending.append(item)


def needs_settling(value: Any) -> bool:
    return type(value) in STAND_INS or (isinstance(value, tuple) and any(map(needs_settling, value)))


def closed_over(value: Any) -> list[Any]:
    """The tensors and stand-ins that the functions in `value` hold on to."""
    return list(_data(value, through_functions=True))


def parts(value: Any) -> tuple:
    """What `runtime.rebuild` needs, by the protocol that `copy` and `pickle` use."""
    if type(value) is dict:
        return dict, (), None, [], list(value.items())
    make, args, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
    return make, args, state, list(items or ()), list(pairs or ())
