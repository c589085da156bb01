"""Which tensors share memory."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

import torch
from torch import Tensor, UntypedStorage, nn

PLAIN_TENSORS = (Tensor, nn.Parameter)


def _spans(tensor: Tensor | UntypedStorage) -> Iterator[tuple[int, int]]:
    """Address ranges, since two storages can overlap (`from_numpy`, `frombuffer`)."""
    yield id(tensor), id(tensor) + 1
    if isinstance(tensor, UntypedStorage):
        start = tensor.data_ptr() or tensor._cdata  # an empty storage has no address, but can grow
        yield start, start + (tensor.nbytes() if tensor.data_ptr() else 1)
    elif hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            if isinstance(inner := getattr(tensor, name), Tensor):
                yield from _spans(inner)
    elif isinstance(tensor, torch._subclasses.FakeTensor) or nn.parameter.is_lazy(tensor) or tensor.is_mkldnn:
        return
    elif torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        yield from _spans(torch._C._functorch.get_unwrapped(tensor))
    elif tensor.layout is not torch.strided:
        yield from _spans(tensor._values() if tensor.is_sparse else tensor.values())
    else:
        yield from _spans(tensor.untyped_storage())


class Storages:
    """The memory behind some tensors. `tensor in memory` says whether a tensor shares any of it."""

    def __init__(self, tensors: Iterable[Tensor | UntypedStorage]) -> None:
        spans = sorted(span for tensor in tensors for span in _spans(tensor))
        self._starts = [start for start, _ in spans]
        self._furthest_ends = list(accumulate((end for _, end in spans), max))

    def __bool__(self) -> bool:
        return bool(self._starts)

    def __contains__(self, tensor: Tensor | UntypedStorage) -> bool:
        return bool(self._starts) and any(
            (before := bisect_left(self._starts, end)) and self._furthest_ends[before - 1] > start
            for start, end in _spans(tensor)
        )


def bytes_held(tensor: Tensor) -> int:
    """A view keeps its whole storage alive, and an expanded tensor grows when it is saved or moved."""
    dense = tensor.numel() * tensor.element_size()
    return max(dense, tensor.untyped_storage().nbytes()) if tensor.layout is torch.strided else dense
