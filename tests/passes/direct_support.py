"""Checks the direct rules against eager call by call, down to the strides of dimensions of size 1."""

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.passes._shapes import direct
from fxlab.passes._shapes.memo import Keys, Unrepeatable
from fxlab.passes._shapes.slots import Slot, Slots
from fxlab.passes._shapes.trees import instances, map_instances

FAKE_MODE = torch._subclasses.FakeTensorMode()


def _actual(value, first):
    if isinstance(value, torch.Tensor):
        shares = first is not None and value.untyped_storage() is first.untyped_storage()
        geometry = tuple(value.shape), value.stride(), value.storage_offset()
        return *geometry, value.dtype, value.requires_grad, value.is_leaf, shares
    return type(value)(_actual(item, first) for item in value) if type(value) in (list, tuple) else value


def _predicted(value, first):
    if isinstance(value, Slot):
        spec, shares = value.spec, first is not None and first in (value, value.base)
        return spec.sizes, spec.strides, spec.offset, spec.dtype, spec.requires_grad, spec.is_leaf, shares
    return type(value)(_predicted(item, first) for item in value) if type(value) in (list, tuple) else value


class Referee:
    """Collects the rules that answered, and what they got wrong."""

    def __init__(self):
        self.answered = set()
        self.faults = []

    def call(self, target, args, kwargs, run):
        slots = Slots(FAKE_MODE, keeps_snapshots=False)
        keys, held = Keys(slots, None), map_instances(torch.Tensor, slots.holding, (args, dict(kwargs)))
        try:
            keys.of(held)
        except Unrepeatable:
            return run()
        recipe = direct.recipe(target, *held, keys.operands, slots.specs)
        if recipe is None:
            return run()
        self.answered.add(getattr(target, "__name__", target).partition(".")[0])
        predicted = _predicted(recipe.rebuild(keys.operands, 0), next(iter(keys.operands), None))
        given = map_instances(torch.Tensor, lambda x: f"{x.dtype} {tuple(x.shape)} {x.stride()}", (args, kwargs))
        try:
            result = run()
        except Exception as error:
            self.faults.append(f"{target}{given}: eager raises {str(error)[:80]!r}")
            raise
        actual = _actual(result, next(iter(instances(torch.Tensor, (args, kwargs))), None))
        if predicted != actual:
            self.faults.append(f"{target}{given}: {predicted}, not {actual}")
        return result


class RefereedGraph(fx.Interpreter):
    def __init__(self, gm, referee):
        super().__init__(gm)
        self.referee = referee

    def call_function(self, target, args, kwargs):
        return self.referee.call(target, args, kwargs, lambda: target(*args, **kwargs))

    def call_method(self, target, args, kwargs):
        return self.referee.call(target, args, kwargs, lambda: getattr(args[0], target)(*args[1:], **kwargs))


class Operators(TorchDispatchMode):
    """Lists the operators that a function calls. In inference mode, those are the ones that export records."""

    def __init__(self):
        super().__init__()
        self.calls = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((func, args, kwargs or {}))
        return func(*args, **kwargs or {})
