"""Whether the caller's autocast would have changed a constant."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from fxlab.passes._folding._operators import aten_overloads, operator_name
from fxlab.passes._shapes.trees import instances

Setting = tuple[str, torch.dtype]  # a type of device, and the dtype that its autocast uses

_PLAIN_PYTHON = ("getitem", "getattr", "truediv", "float", "double", "half", "bfloat16")


@cache
def _ignores_autocast(name: str) -> bool:
    """Views and pointwise operators call no other, so only a kernel of their own can cast."""
    overloads = aten_overloads(name)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if any(has_kernel(op.name(), key) for op in overloads for key in ("AutocastCPU", "AutocastCUDA")):
        return False
    return name in _PLAIN_PYTHON or any(op.is_view or torch.Tag.pointwise in op.tags for op in overloads)


def may_follow_autocast(node: Node) -> bool:
    is_foreign = node.op == "call_module" or getattr(node.target, "namespace", "aten") != "aten"
    return is_foreign or not _ignores_autocast(operator_name(node))


def settings_that_change(call: Callable[[], Any], value: Any, operands: list[Any]) -> set[Setting]:
    """Runs the call again under autocast, since a composite operator doesn't say which others it calls."""
    results = list(instances(Tensor, value))
    devices = {each.device.type for each in (*instances(Tensor, operands), *results) if each.is_floating_point()}
    found: set[Setting] = set()
    for device in filter(torch.amp.is_autocast_available, devices):
        # A float32 result is changed by both dtypes or by neither.
        is_wide = all(each.dtype is torch.float32 for each in results)
        for dtypes in [(torch.bfloat16, torch.float16)] if is_wide else [(torch.bfloat16,), (torch.float16,)]:
            if not _is_same_under(call, value, device, dtypes[0]):
                found.update((device, dtype) for dtype in dtypes)
    return found


def _is_same_under(call: Callable[[], Any], value: Any, device: str, dtype: torch.dtype) -> bool:
    try:
        with torch.autocast(device, dtype, cache_enabled=False):
            other = call()
        if type(value) is Tensor and value.dtype is other.dtype and value.layout is torch.strided:
            return torch.equal(value, other) or torch.allclose(value, other, 0, 0, equal_nan=True)
        if isinstance(value, Tensor) and value.dtype is not other.dtype:
            return False
        if isinstance(value, torch.dtype | torch.device | torch.layout | str):
            return bool(value == other)
        torch.testing.assert_close(other, value, rtol=0, atol=0, equal_nan=True)
    except Exception:  # it differs, or the call fails under autocast
        return False
    return True
