"""Notices a write that no operator made: by a C++ kernel through a pointer, or by NumPy to shared memory."""

from typing import Any

import torch

from fxlab.tracing._tracer import _compat
from fxlab.tracing._tracer.source import Line
from fxlab.tracing._tracer.stand_ins import tensors

_FILLER = 0x5A  # new memory often holds the last run's result, which would hide a write


def _memory(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


class Exposed:
    """Each tensor is watched from when other code gets its memory until an operator next uses that memory."""

    def __init__(self) -> None:
        self.watched: dict[int, tuple[torch.Tensor, torch.Tensor, Line]] = {}
        self.written: list[Line] = []

    def watch(self, tensor: torch.Tensor, line: Line, *, is_blank: bool = False) -> None:
        if tensor.layout is not torch.strided or tensor.is_nested or _compat.has_no_data(tensor):
            return
        memory = _memory(tensor)
        if is_blank:
            memory.fill_(_FILLER)
        self.watched[id(tensor)] = tensor, memory.clone(), line

    def forget(self, tensor: torch.Tensor) -> None:
        for key, (other, _, _) in list(self.watched.items()):
            if _compat.shares_memory(tensor, other):
                del self.watched[key]

    def review(self, values: Any) -> None:
        """Ends the watch on the memory of the tensors in `values`."""
        used = [tensor for tensor in tensors(values) if tensor.layout is torch.strided]
        for tensor, before, line in list(self.watched.values()):
            if any(_compat.shares_memory(tensor, other) for other in used):
                self.forget(tensor)
                if not torch.equal(_memory(tensor), before):
                    self.written.append(line)

    def review_all(self) -> None:
        self.review([tensor for tensor, _, _ in self.watched.values()])
