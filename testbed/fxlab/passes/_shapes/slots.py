"""Fake tensors that are built only when an operator has to run on them."""

import contextlib
import math
from typing import Any

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager

from fxlab.passes._eager import plain_eager
from fxlab.passes._shapes.sizes import as_torch
from fxlab.passes._shapes.specs import Spec, Specs
from fxlab.passes._shapes.standins import with_autograd_state

with plain_eager():
    _META_ANCHOR = torch.empty(0, device="meta")


class Slot:
    """One tensor of the run. Until `tensor` is set, it is new memory, or else an alias of `base`."""

    __slots__ = ("base", "epoch", "is_view", "snapshot", "spec", "tensor")

    def __init__(self, spec: Spec, epoch: int, base: "Slot | None" = None, is_view: bool = False) -> None:
        self.spec = spec
        self.epoch = epoch
        self.base = base
        self.is_view = is_view
        self.tensor: torch.Tensor | None = None
        self.snapshot: torch.Tensor | None = None


class Slots:
    """Makes slots and their tensors. Its methods run under the fake mode."""

    def __init__(self, fake_mode: FakeTensorMode, *, keeps_snapshots: bool) -> None:
        self._mode = fake_mode
        self._keeps_snapshots = keeps_snapshots
        self.specs = Specs(fake_mode.shape_env)
        self._anchor: torch.Tensor | None = None
        self._blanks: dict[Any, torch.Tensor] = {}
        # Advanced when a write changes metadata, which may change that of any alias too.
        self.epoch = 0

    def holding(self, tensor: torch.Tensor, pytype: type | None = None) -> Slot:
        slot = Slot(self.specs.of(tensor, pytype), self.epoch)
        slot.tensor = tensor
        return slot

    def holding_bare(self, tensor: torch.Tensor) -> Slot:
        slot = Slot(self.specs.of(tensor, torch.Tensor, is_bare=True), self.epoch)
        slot.tensor = tensor
        return slot

    def bare_tensor(self, slot: Slot) -> torch.Tensor:
        """As a kernel returns it. Autograd, above, makes a view of it or gives it a history."""
        if slot.tensor is not None:
            return slot.tensor
        return self._allocate(slot.spec, None if slot.base is None else slot.base.tensor)

    def bare_view(self, base: Any, *geometry: Any, **named: Any) -> torch.Tensor:
        with in_kernel_invocation_manager(self._mode), torch._C._DisablePythonDispatcher():
            view = torch.ops.aten.as_strided.default(base, *geometry, **named)
        return FakeTensor(self._mode, view, base.fake_device)

    def current(self, slot: Slot) -> Spec:
        if slot.epoch != self.epoch and (slot.tensor is not None or slot.base is not None):
            slot.spec, slot.epoch = self.specs.of(self.tensor(slot), slot.spec.pytype), self.epoch
        if slot.spec.is_symbolic:
            slot.spec = self.specs.simplified(slot.spec)
        return slot.spec

    def tensor(self, slot: Slot) -> torch.Tensor:
        chain = [slot]
        while chain[-1].tensor is None and chain[-1].base is not None:
            chain.append(chain[-1].base)
        for link in reversed(chain):
            if link.tensor is None:
                link.tensor = self._new(link) if link.base is None else self._alias(link, link.base.tensor)
        assert slot.tensor is not None
        return slot.tensor

    def _new(self, slot: Slot) -> torch.Tensor:
        spec = slot.spec
        tensor = self.detached(self.snapshot(slot)) if self._keeps_snapshots else self._allocate(spec)
        if spec.pytype is nn.Parameter:
            tensor._is_param = True  # type: ignore[attr-defined]
        return self.with_history(tensor, requires_grad=spec.meta.requires_grad, is_leaf=spec.is_leaf)

    def _alias(self, slot: Slot, base: Any) -> torch.Tensor:
        meta = slot.spec.meta
        # A view that needs gradients and yet is a leaf was taken with gradients off.
        with torch.set_grad_enabled(not (meta.requires_grad and slot.spec.is_leaf)), self._adding_no_guards():
            view = base.as_strided(meta.shape, meta.stride, as_torch(slot.spec.offset))
        if slot.is_view:
            return view
        return self.with_history(self.detached(view), requires_grad=meta.requires_grad, is_leaf=slot.spec.is_leaf)

    def with_history(self, tensor: torch.Tensor, *, requires_grad: bool, is_leaf: bool) -> torch.Tensor:
        return with_autograd_state(tensor, requires_grad=requires_grad, is_leaf=is_leaf, anchor=self._get_anchor)

    def _adding_no_guards(self) -> contextlib.AbstractContextManager[None]:
        shape_env = self._mode.shape_env
        return contextlib.nullcontext() if shape_env is None else shape_env.suppress_guards()

    def _get_anchor(self) -> torch.Tensor:
        if self._anchor is None:
            self._anchor = FakeTensor(self._mode, _META_ANCHOR, torch.device("cpu")).requires_grad_()
        return self._anchor

    def snapshot(self, slot: Slot) -> torch.Tensor:
        """A tensor for `meta["val"]`: it shares the slot's storage, and later writes don't reshape it."""
        if slot.tensor is not None:
            slot.snapshot = self.detached(slot.tensor)
        elif slot.snapshot is None:
            base = None if slot.base is None else slot.base.snapshot
            if slot.base is not None and base is None:
                base = self.snapshot(slot.base)
            slot.snapshot = self._allocate(slot.spec, base)
        return slot.snapshot

    def detached(self, tensor: torch.Tensor) -> torch.Tensor:
        if type(tensor) is not FakeTensor:
            return tensor.detach()
        with in_kernel_invocation_manager(self._mode), torch._C._DisablePythonDispatcher():
            alias = torch.ops.aten.detach.default(tensor)
        return FakeTensor(self._mode, alias, tensor.fake_device)

    def _allocate(self, spec: Spec, base: torch.Tensor | None = None) -> torch.Tensor:
        meta = spec.meta
        with in_kernel_invocation_manager(self._mode), torch._C._DisablePythonDispatcher():
            if base is not None:
                with self._adding_no_guards():
                    empty = base.as_strided(meta.shape, meta.stride, as_torch(spec.offset))
            elif spec.is_symbolic:
                empty = self._blank(spec)._lazy_clone()  # a storage of its own, and no arithmetic on symbols
            else:
                empty = torch.empty_strided(meta.shape, meta.stride, dtype=meta.dtype, device="meta")
        return FakeTensor(self._mode, empty, spec.device)

    def _blank(self, spec: Spec) -> torch.Tensor:
        """A meta tensor. Torch is slow to work out a storage's length from symbolic strides."""
        if spec not in self._blanks:
            meta, count = spec.meta, math.prod(spec.sizes)
            with self._adding_no_guards():
                if not spec.layout.is_dense():
                    blank = torch.empty_strided(meta.shape, meta.stride, dtype=meta.dtype, device="meta")
                else:
                    if (count, meta.dtype) not in self._blanks:
                        self._blanks[count, meta.dtype] = torch.empty(as_torch(count), dtype=meta.dtype, device="meta")
                    blank = self._blanks[count, meta.dtype].as_strided(meta.shape, meta.stride, 0)
            self._blanks[spec] = blank
        return self._blanks[spec]
