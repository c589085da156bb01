"""Torch has several kernels for some operators, and they don't always agree. Eager is only one of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

_ATTENTION = torch.ops.aten.scaled_dot_product_attention


def _reference_attention(query: Any, key: Any, value: Any, attn_mask: Any = None, *args: Any, **kwargs: Any) -> Any:
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, -torch.inf).to(query.dtype)
    return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, attn_mask, *args, **kwargs)[0]


class _WithoutShortcuts(TorchFunctionMode):
    """Whichever kernel is chosen, attention on empty tensors returns before their sizes are checked."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_attention = func in (torch.nn.functional.scaled_dot_product_attention, _ATTENTION, _ATTENTION.default)
        return (_reference_attention if is_attention else func)(*args, **kwargs or {})


@contextmanager
def plain_kernels() -> Iterator[None]:
    """Those that follow an operator's definition, in place of fused and vendor ones."""
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(False, None, None, None), _WithoutShortcuts():
        yield
