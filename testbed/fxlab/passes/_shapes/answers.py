"""Answering calls without fake dispatch: from an earlier answer, or by a direct rule."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from fxlab.passes._shapes import direct
from fxlab.passes._shapes.ambient import ambient_state
from fxlab.passes._shapes.effects import is_torchs_own
from fxlab.passes._shapes.memo import Keys, ResultTemplate, Unrepeatable
from fxlab.passes._shapes.slots import Slot, Slots
from fxlab.passes._shapes.specs import STATIC_SPECS
from fxlab.passes._shapes.trees import map_instances

_MOST_KEPT = 20_000
# What torch's own calls give for sizes with no symbols. These hold in every run of the process.
_KEPT: dict[Hashable, ResultTemplate] = {}


def forget_answers() -> None:
    _KEPT.clear()
    STATIC_SPECS.clear()


class Answers:
    """The recipes of one run, for its nodes and for the kernels that the other nodes come down to."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._recipes: dict[Hashable, ResultTemplate] = {}
        self.ambient = ambient_state()
        self.uses_python_forms = False  # whether operators run in their Python form, which may lay out differently
        # A mode of the caller's could change what any call gives, and with two GPUs "cuda" may come to mean the other.
        has_modes = torch._C._len_torch_function_stack() or not all(
            mode.is_infra_mode() for mode in _get_current_dispatch_mode_stack()
        )
        self._shares = not has_modes and len(torch.cuda.default_generators) < 2
        if len(_KEPT) + len(STATIC_SPECS) > _MOST_KEPT:
            forget_answers()

    def key(self, callee: Any, keys: Keys, args: Any, kwargs: Any, *, is_kernel: bool = False) -> Hashable:
        """None if the call depends on something that a key can't hold."""
        try:
            named = keys.of(kwargs) if kwargs else None
            return callee, self.ambient, self.uses_python_forms, is_kernel, keys.of_each(args), named
        except Unrepeatable:
            return None

    def find(self, key: Hashable, target: Any, keys: Keys, args: Any, kwargs: Any) -> ResultTemplate | None:
        recipe = (self._shares and not keys.is_symbolic and _KEPT.get(key)) or self._recipes.get(key)
        if recipe is None and not self.ambient.is_unusual:
            recipe = direct.recipe(target, args, kwargs, keys.operands, self._slots.specs)
            self.keep(key, target, keys, recipe)
        return recipe

    def keep(self, key: Hashable, target: Any, keys: Keys, recipe: ResultTemplate | None) -> None:
        if recipe is not None:
            is_shared = self._shares and not keys.is_symbolic and is_torchs_own(target)
            (_KEPT if is_shared else self._recipes)[key] = recipe

    def kernel(self, operator: Any, args: Any, kwargs: Any, dispatch: Callable[[], Any]) -> Any:
        """The result of an operator that is called below autograd."""
        slots = self._slots
        if operator is torch.ops.aten.as_strided.default and type(args[0]) is FakeTensor and args[0].constant is None:
            return slots.bare_view(*args, **kwargs)
        if type(operator) is not torch._ops.OpOverload or not is_torchs_own(operator) or operator._schema.is_mutable:
            return dispatch()
        keys, (held, named) = Keys(slots, None), map_instances(torch.Tensor, slots.holding_bare, (args, kwargs))
        key = self.key(id(operator), keys, held, named, is_kernel=True)
        if key is None or not keys.operands or any(type(each.tensor) is not FakeTensor for each in keys.operands):
            return dispatch()
        if (recipe := self.find(key, operator, keys, held, named)) is not None:
            return map_instances(Slot, slots.bare_tensor, recipe.rebuild(keys.operands, slots.epoch))
        result = dispatch()
        recipe = ResultTemplate.record(
            map_instances(torch.Tensor, slots.holding_bare, result), keys.operands, writes=False
        )
        self.keep(key, operator, keys, recipe)
        return result
