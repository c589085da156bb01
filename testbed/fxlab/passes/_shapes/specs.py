"""All that an operator's result can depend on about a tensor, without the tensor."""

import itertools
from typing import Any

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes._shapes.layouts import Layout
from fxlab.passes._shapes.metadata import describe, memory_format
from fxlab.passes._shapes.sizes import Size, SizeTable, as_torch, example_of
from fxlab.passes._shapes.standins import is_plain


class Spec:
    """Equal specs are one object, so they hash by identity. Sizes, strides and the offset are integers or `Size`s.

    Only a reusable spec says all there is to say about its tensor. Any other has just `meta` and `pytype`.
    """

    __slots__ = (
        *("device", "dtype", "is_leaf", "layout", "offset", "requires_grad", "sizes", "strides"),
        *("is_reusable", "is_symbolic", "meta", "pytype", "simplified_at"),
    )

    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any
    layout: Layout  # at the example sizes
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    is_leaf: bool
    meta: TensorMetadata

    def __init__(self, pytype: type, *, is_reusable: bool) -> None:
        self.pytype = pytype  # what a real run would hold
        self.is_reusable = is_reusable
        self.is_symbolic = False
        self.simplified_at = -1  # how many symbols the ShapeEnv had replaced when the sizes were last simplified


_NOT_REUSABLE = Spec(torch.Tensor, is_reusable=False)
STATIC_SPECS: dict[Any, Spec] = {}  # those with no symbols, which every run shares


class Specs:
    """Makes the specs of one run."""

    def __init__(self, shape_env: Any) -> None:
        self.sizes = SizeTable()
        self._replacements = {} if shape_env is None else shape_env.replacements
        self._known: dict[Any, Spec] = {}

    def of(self, tensor: torch.Tensor, pytype: type | None = None, *, is_bare: bool = False) -> Spec:
        """A bare spec is that of the tensor as kernels see it, below autograd."""
        kind = type(tensor)
        is_fake = kind is FakeTensor
        pytype = pytype or (
            (nn.Parameter if getattr(tensor, "_is_param", False) else torch.Tensor) if is_fake else kind
        )
        if is_fake:
            is_ordinary = tensor.constant is None and "_quantization" not in tensor.__dict__  # type: ignore[attr-defined]
        else:
            is_ordinary = kind is torch.Tensor or kind is nn.Parameter
        if not is_ordinary or not is_plain(tensor):
            return _NOT_REUSABLE if is_bare else _opaque(tensor, pytype)
        sizes, strides, offset = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        device = tensor.fake_device if is_fake else tensor.device  # type: ignore[attr-defined]
        state = tensor.dtype, device, not is_bare and tensor.requires_grad, is_bare or tensor.is_leaf, pytype
        if not tensor._has_symbolic_sizes_strides:
            return self.make(sizes, strides, offset, *state)
        of = self.sizes.of
        sizes, strides, offset = tuple(map(of, sizes)), tuple(map(of, strides)), of(offset)
        if all(example_of(size) is not None for size in (*sizes, *strides, offset)):
            return self.make(sizes, strides, offset, *state)
        if is_bare:
            return _NOT_REUSABLE
        # What is known about a data-dependent size grows during the run, and results change with it.
        if (key := (sizes, strides, offset, *state)) not in self._known:
            self._known[key] = _opaque(tensor, pytype)
        return self._known[key]

    def make(self, *fields: Any) -> Spec:
        """From sizes, strides, offset, dtype, device, `requires_grad`, `is_leaf` and type."""
        spec = STATIC_SPECS.get(fields) or self._known.get(fields)
        if spec is None:
            spec = _reusable(*fields)
            (self._known if spec.is_symbolic else STATIC_SPECS)[fields] = spec
        return spec

    def resized(self, spec: Spec, *geometry: Any) -> Spec:
        """With other sizes, strides and offset."""
        return self.make(*geometry, spec.dtype, spec.device, spec.requires_grad, spec.is_leaf, spec.pytype)

    def simplified(self, spec: Spec) -> Spec:
        """With each symbol that a guard has since fixed, or found equal to another, replaced."""
        if spec.simplified_at != len(self._replacements):
            of = self.sizes.of
            spec = self.resized(spec, tuple(map(of, spec.sizes)), tuple(map(of, spec.strides)), of(spec.offset))
            spec.simplified_at = len(self._replacements)
        return spec


def _opaque(tensor: torch.Tensor, pytype: type) -> Spec:
    spec = Spec(pytype, is_reusable=False)
    spec.meta = describe(tensor)
    return spec


def _guard_order(spec: Spec) -> None:
    """Layouts are chosen by the order of the strides at the example, which for strides with gaps could be another."""
    dims = [dim for dim in spec.layout.order() if spec.layout.sizes[dim] > 1 and spec.layout.strides[dim]]
    for inner, outer in itertools.pairwise(dims):
        low, high = spec.strides[inner], spec.strides[outer]
        if high is not low * spec.sizes[inner] and not high > low:
            bool(high == low)


def _reusable(sizes: tuple[Any, ...], strides: tuple[Any, ...], offset: Any, *state: Any) -> Spec:
    spec = Spec(state[-1], is_reusable=True)
    spec.sizes, spec.strides, spec.offset = sizes, strides, offset
    spec.dtype, spec.device, spec.requires_grad, spec.is_leaf = state[:-1]
    spec.is_symbolic = Size in map(type, (*sizes, *strides, offset))
    if spec.is_symbolic:
        spec.layout = Layout(tuple(map(example_of, sizes)), tuple(map(example_of, strides)))
        if not spec.layout.is_dense():
            _guard_order(spec)
        sizes, strides = tuple(map(as_torch, sizes)), tuple(map(as_torch, strides))
    else:
        spec.layout = Layout(sizes, strides)
    found = memory_format(sizes, strides, spec.layout)
    spec.meta = TensorMetadata(torch.Size(sizes), spec.dtype, spec.requires_grad, strides, found, False, {})
    return spec
