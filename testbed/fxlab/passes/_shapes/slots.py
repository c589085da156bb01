"""Fake tensors that are built only when an operator has to run on them."""

import contextlib
from typing import Any

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from fxlab.passes._shapes.layouts import Layout
from fxlab.passes._shapes.metadata import describe
from fxlab.passes._shapes.standins import is_plain, with_autograd_state


class Spec:
    """All that an operator's result can depend on. Equal specs are one object, so they hash by identity."""

    __slots__ = ("device", "is_leaf", "is_reusable", "meta", "offset", "pytype")

    def __init__(self, tensor: torch.Tensor, pytype: type, *, is_reusable: bool) -> None:
        self.meta = describe(tensor)
        self.offset = tensor.storage_offset() if is_reusable else 0
        self.device = _device_of(tensor)
        self.is_leaf = tensor.is_leaf
        self.pytype = pytype  # what a real run would hold
        self.is_reusable = is_reusable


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


def _device_of(tensor: torch.Tensor) -> torch.device:
    return tensor.fake_device if isinstance(tensor, FakeTensor) else tensor.device


def expression_of(size: Any) -> Any:
    if type(size) is int:
        return size
    expr = size.node.expr
    return int(expr) if expr.is_Integer else expr


class Slots:
    """Makes slots and their tensors. Its methods run under the fake mode."""

    def __init__(self, fake_mode: FakeTensorMode, *, keeps_snapshots: bool) -> None:
        self._mode = fake_mode
        self._keeps_snapshots = keeps_snapshots
        self._specs: dict[Any, Spec] = {}
        # Working out a storage's length from symbolic strides is slow, so it is done once for each spec.
        self._lengths: dict[Spec, Any] = {}
        self._anchor: torch.Tensor | None = None
        # Advanced when a write changes metadata, which may change that of any alias too.
        self.epoch = 0

    def holding(self, tensor: torch.Tensor, pytype: type | None = None) -> Slot:
        slot = Slot(self.spec_of(tensor, pytype), self.epoch)
        slot.tensor = tensor
        return slot

    def spec_of(self, tensor: torch.Tensor, pytype: type | None = None) -> Spec:
        kind = type(tensor)
        is_fake = kind is FakeTensor
        pytype = pytype or (
            (nn.Parameter if getattr(tensor, "_is_param", False) else torch.Tensor) if is_fake else kind
        )
        if not is_fake and kind is not torch.Tensor and kind is not nn.Parameter:
            return Spec(tensor, pytype, is_reusable=False)
        if not is_plain(tensor) or (is_fake and (tensor.constant is not None or hasattr(tensor, "_quantization"))):  # type: ignore[attr-defined]
            return Spec(tensor, pytype, is_reusable=False)
        layout: tuple[Any, ...] = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
        is_symbolic = tensor._has_symbolic_sizes_strides
        if is_symbolic:
            layout = tuple(map(expression_of, layout))
        key = (layout, tensor.dtype, _device_of(tensor), tensor.requires_grad, tensor.is_leaf, pytype)
        if key not in self._specs:
            # What is known about a data-dependent size grows during the run, and results change with it.
            self._specs[key] = Spec(tensor, pytype, is_reusable=not (is_symbolic and has_free_unbacked_symbols(tensor)))
        return self._specs[key]

    def current(self, slot: Slot) -> Spec:
        if slot.epoch != self.epoch and (slot.tensor is not None or slot.base is not None):
            slot.spec, slot.epoch = self.spec_of(self.tensor(slot), slot.spec.pytype), self.epoch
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
        with torch.enable_grad(), self._adding_no_guards():
            view = base.as_strided(meta.shape, meta.stride, slot.spec.offset)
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
            self._anchor = torch.empty(0, requires_grad=True)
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
        with (
            in_kernel_invocation_manager(self._mode),
            torch._C._DisablePythonDispatcher(),
            self._adding_no_guards(),
        ):
            if base is None and spec in self._lengths:
                base = torch.empty(self._lengths[spec], dtype=meta.dtype, device="meta")
            if base is not None:
                empty = base.as_strided(meta.shape, meta.stride, spec.offset)
            else:
                empty = torch.empty_strided(meta.shape, meta.stride, dtype=meta.dtype, device="meta")
                if empty._has_symbolic_sizes_strides and Layout.of(empty).is_dense():
                    self._lengths[spec] = empty.numel()
        return FakeTensor(self._mode, empty, spec.device)
