"""Torch draws in the order of memory, so a tensor with other strides gets other, equally valid random numbers."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fxlab.oracles.rounding.operators import converted, is_random, tensors


class DrawsByIndex(TorchDispatchMode):
    """Gives each random operator contiguous operands."""

    def __init__(self) -> None:
        super().__init__()
        self.reordered = False
        self.operands: list[torch.Size | None] = []  # the shape of each draw's first operand, if it has one

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not is_random(func, args, kwargs):
            return func(*args, **kwargs)
        self.operands.append(next((x.shape for x in tensors(args)), None))
        if all(x.is_contiguous() for x in tensors(args)):
            return func(*args, **kwargs)
        self.reordered = True
        dense, _ = converted(torch.Tensor.contiguous, args, {})
        result = func(*dense, **kwargs)
        return args[0].copy_(result) if result is dense[0] else result
