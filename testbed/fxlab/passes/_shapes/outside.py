"""Bringing inputs, weights and leaf modules into a fake run."""

from typing import Any

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from fxlab.passes._shapes.quantized import integer_standin, quantization_of
from fxlab.passes._shapes.slots import Slot, Slots
from fxlab.passes._shapes.standins import is_plain, module_standin, owns_its_memory


class Outside:
    def __init__(self, mode: FakeTensorMode, slots: Slots, *, is_adopted: bool) -> None:
        self._mode = mode
        self._slots = slots
        self._is_adopted = is_adopted
        self._tensors: dict[int, tuple[torch.Tensor, Slot]] = {}
        self._modules: dict[int, nn.Module] = {}
        self.written: set[Slot] = set()  # what the calls that recipes answered may have written to

    def slot(self, tensor: torch.Tensor, *, is_dynamic: bool = False) -> Slot:
        """The slot of an input, parameter, buffer or constant."""
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = tensor, self._import(tensor, is_dynamic)
        return self._tensors[id(tensor)][1]

    def module(self, module: nn.Module) -> nn.Module:
        if any(isinstance(each, nn.modules.lazy.LazyModuleMixin) for each in module.modules()):
            raise NotImplementedError("a lazy module has no shapes yet; run it once, or use mode='real'")
        standin = module_standin(module, lambda tensor: self._slots.tensor(self.slot(tensor)), self._modules)
        for each in standin.modules():
            if isinstance(each, nn.TransformerEncoder):
                each.use_nested_tensor = False  # that route reads the mask, and its result is padded to the same shape
        return standin

    def values_of(self, argument: Any) -> Any:
        """The contents of an input or attribute that the graph has not written to."""
        if not isinstance(argument, torch.Tensor):
            return argument
        for real, slot in self._tensors.values():
            is_unwritten = not argument._version and slot not in self.written
            if slot.tensor is argument and not isinstance(real, FakeTensor) and is_unwritten:
                with _disable_current_modes():
                    return real.tolist()
        raise NotImplementedError("quantization parameters that the graph computes are known only with mode='real'")

    def _import(self, tensor: torch.Tensor, is_dynamic: bool) -> Slot:
        kind = type(tensor)
        if not is_dynamic and self._stands_alone(tensor):
            spec = self._slots.specs.of(tensor)
            if spec.is_reusable and not spec.is_symbolic and not spec.offset:
                return Slot(spec, self._slots.epoch)
        if tensor.is_quantized:
            with _disable_current_modes():
                quantization = quantization_of(tensor)
            return self._slots.holding(integer_standin(tensor, quantization), kind)
        if isinstance(tensor, FakeTensor):
            fake = (
                tensor
                if tensor.fake_mode is self._mode
                else self._mode.from_tensor(tensor, static_shapes=not is_dynamic)
            )
            kind = nn.Parameter if isinstance(tensor, nn.Parameter) else torch.Tensor
        else:
            with _disable_current_modes(), unset_fake_temporarily():
                # Detached, a view gets symbols for its own sizes instead of its base's.
                source = tensor.detach() if is_dynamic and not self._is_adopted else tensor
                fake = self._mode.from_tensor(source, static_shapes=not is_dynamic)
        # A write may reshape the tensor it is given, and this one may be the caller's or be in the mode's cache.
        own = self._slots.with_history(
            self._slots.detached(fake), requires_grad=tensor.requires_grad, is_leaf=tensor.is_leaf
        )
        return self._slots.holding(own, kind)

    def _stands_alone(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor with its metadata, made when it is needed, will do in its place."""
        kind = type(tensor)
        if kind is FakeTensor:
            return isinstance(tensor, nn.Parameter)
        if kind is nn.Parameter:
            return True
        return kind is torch.Tensor and not self._is_adopted and is_plain(tensor) and owns_its_memory(tensor)
