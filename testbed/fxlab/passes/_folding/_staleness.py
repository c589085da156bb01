"""The check that a weight which is both folded and still read hasn't changed without its constants."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fxlab._checked import CallCheck
from fxlab.passes._eager import plain_eager
from fxlab.passes._folding._conditions import FoldError, own_tensor, version_of
from fxlab.passes._folding._memory import PLAIN_TENSORS, Storages

Checksum = tuple[torch.dtype, int, int]

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def has_checksum(value: Any) -> bool:
    if type(value) not in PLAIN_TENSORS or torch._C._functorch.is_functorch_wrapped_tensor(value):
        return False
    return value.layout is torch.strided and not (value.is_meta or value.is_quantized or value.is_nested)


def _checksum(tensor: Tensor) -> Checksum:
    """Exact, so it is the same on every device. It copies no real tensor."""
    real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    bits = torch.atleast_2d(real.detach().resolve_neg()).view(_BITS[real.element_size()])
    sums = (bits.sum(dim, dtype=bits.dtype).flatten() for dim in (0, -1))
    first, last = (int((each * torch.arange(1, 2 * len(each) + 1, 2, device=each.device)).sum()) for each in sums)
    return tensor.dtype, first, last


@dataclass
class FoldedWeight(CallCheck):
    """Stored files name this class. Another checkpoint of the folded module may be loaded, which has its constants."""

    path: str
    checksum: Checksum
    constants: dict[str, Checksum]  # the buffers that were computed from it
    has_literals: bool  # numbers that were computed from it are in the code
    stamp: tuple[int, int | None] | None = field(default=None, compare=False)  # when it was last found to be right

    @classmethod
    def of(cls, path: str, weight: Tensor, constants: Mapping[str, Tensor], has_literals: bool) -> "FoldedWeight":
        with plain_eager():
            sums = {name: _checksum(value) for name, value in constants.items() if has_checksum(value)}
            return cls(path, _checksum(weight), sums, has_literals)

    def before(self, module: Any, inputs: Any) -> None:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # the comparison would be recorded
            return
        weight: Any = own_tensor(module, self.path)
        with torch._C.DisableTorchFunction():
            if has_checksum(weight) and (stamp := (weight.data_ptr(), version_of(weight))) != self.stamp:
                with plain_eager():
                    self._compare(weight, module._buffers)
                self.stamp = stamp

    def _compare(self, weight: Tensor, buffers: Mapping[str, Any]) -> None:
        if (checksum := _checksum(weight)) == self.checksum:
            return
        now = {name: _checksum(buffers[name]) for name in self.constants if has_checksum(buffers.get(name))}
        memory = Storages([weight])
        copies = [name for name in self.constants if name not in now or buffers[name] not in memory]
        have_followed = not copies or any(now[name] != self.constants[name] for name in copies if name in now)
        is_cast = checksum[0] is not self.checksum[0]
        if not is_cast and (self.has_literals or not have_followed):
            raise FoldError(
                f"{self.path!r} has changed since the graph was folded, and the constants computed from it haven't. "
                "Load the weights before folding, or use split_constants, which computes its constants again"
            )
        self.checksum, self.constants = checksum, self.constants | now

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"stamp": None}
