"""Remembering what an operator returned for arguments with given metadata, so that repeated layers cost little."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import nn

from fxlab.passes._shapes.effects import is_library_module
from fxlab.passes._shapes.slots import Slot, Slots
from fxlab.passes._shapes.specs import Spec
from fxlab.passes._shapes.standins import storage_id
from fxlab.passes._shapes.trees import ATOMS, SYM_TYPES, map_instances

_MODULE_BOOKKEEPING = frozenset(nn.Module().__dict__) - {"training"} | {"_flat_weights", "_flat_weight_refs"}

# What a fake tensor remembers about its data. A result may come from there, and then holds for that tensor alone.
DATA_MEMOS = ("item_memo", "nonzero_memo", "unique_memo", "unique_consecutive_memo")


class Unrepeatable(Exception):
    """The call depends on something that a key can't hold."""


class Output(NamedTuple):
    spec: Spec | None  # None: the operand itself
    operand: int | None = None  # the operand that it aliases
    is_view: bool = False

    def slot(self, operands: list[Slot], epoch: int) -> Slot:
        spec, operand, is_view = self
        if operand is None:
            return Slot(spec, epoch)  # type: ignore[arg-type]
        base = operands[operand]
        if spec is None:
            return base
        if is_view and base.is_view and base.base is not None:
            base = base.base  # so that the views in between need never be built
        return Slot(spec, epoch, base, is_view)


class Keys:
    """Builds the key of one call, and lists the call's tensors in the order that recipes refer to them."""

    def __init__(self, slots: Slots, slot_of: Any) -> None:
        self._slots = slots
        self._slot_of = slot_of
        self.operands: list[Slot] = []
        self.is_symbolic = False  # whether the key means something only under this run's ShapeEnv

    def of_each(self, values: Any) -> Hashable:
        return tuple([value if type(value) is int else self.of(value) for value in values])

    def of(self, value: Any) -> Hashable:
        kind: Any = type(value)
        if kind is Slot:
            spec = self._slots.current(value)
            if not spec.is_reusable:
                raise Unrepeatable
            self.operands.append(value)
            self.is_symbolic |= spec.is_symbolic
            return spec
        if kind is int or value is None:
            return value
        if kind in ATOMS:
            return kind, value  # 1, 1.0 and True are equal, and promote differently
        if isinstance(value, (tuple, list)):
            return kind, self.of_each(value)
        if kind is dict:
            return kind, *[(name, self.of(item)) for name, item in value.items()]
        if kind is slice:
            return kind, self.of(value.start), self.of(value.stop), self.of(value.step)
        if kind in SYM_TYPES and value.node.hint is not None:
            self.is_symbolic = True
            return kind, value.node.expr
        raise Unrepeatable

    def of_module(self, module: nn.Module | None) -> Hashable:
        if module is None:
            return None
        if not is_library_module(module):
            raise Unrepeatable
        state = module.__dict__
        settings = [(name, self._of_setting(v)) for name, v in state.items() if name not in _MODULE_BOOKKEEPING]
        tensors = [
            (name, self._of_setting(v)) for group in (module._parameters, module._buffers) for name, v in group.items()
        ]
        children = [(name, self.of_module(child)) for name, child in module._modules.items()]
        return type(module), *settings, *tensors, *children

    def _of_setting(self, value: Any) -> Hashable:
        if isinstance(value, torch.Tensor):
            return self.of(self._slot_of(value))
        if getattr(value, "__module__", None) in ("torch.nn.functional", "torch._C._nn"):
            return value
        return self.of(value)


class ResultTemplate(NamedTuple):
    """A result with `Output`s in place of its tensors."""

    template: Any
    writes: bool = False  # whether the call may write to an operand

    @staticmethod
    def record(result: Any, operands: list[Slot], *, writes: bool) -> "ResultTemplate | None":
        """None if the result can't be rebuilt from metadata."""
        owners: dict[int, list[int]] = {}
        for index, operand in enumerate(operands):
            if operand.tensor is not None:
                owners.setdefault(storage_id(operand.tensor), []).append(index)
        fresh: set[int] = set()

        def describe(slot: Slot) -> Output:
            assert slot.tensor is not None
            storage = storage_id(slot.tensor)
            sharing = owners.get(storage, [])
            if not slot.spec.is_reusable or len(sharing) > 1 or storage in fresh:
                raise Unrepeatable
            if not sharing:
                if type(slot.spec.offset) is not int or slot.spec.offset:
                    raise Unrepeatable
                fresh.add(storage)
                return Output(slot.spec)
            operand = operands[sharing[0]]
            if operand is slot:
                return Output(None, sharing[0])
            if operand.spec.meta.dtype != slot.spec.meta.dtype:
                raise Unrepeatable
            return Output(slot.spec, sharing[0], slot.tensor._is_view())

        try:
            _require_data(result)
            if any(getattr(each.tensor, name, None) is not None for each in operands for name in DATA_MEMOS):
                raise Unrepeatable
            return ResultTemplate(map_instances(Slot, describe, result), writes)
        except Unrepeatable:
            return None

    def rebuild(self, operands: list[Slot], epoch: int) -> Any:
        if type(self.template) is Output:
            return self.template.slot(operands, epoch)
        return map_instances(Output, lambda output: output.slot(operands, epoch), self.template)


def _require_data(value: Any) -> None:
    if isinstance(value, (tuple, list)):
        for item in value:
            _require_data(item)
    elif type(value) in SYM_TYPES:
        if value.node.hint is None:
            raise Unrepeatable
    elif type(value) is not Slot and type(value) not in ATOMS:
        raise Unrepeatable
