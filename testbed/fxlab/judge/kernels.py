"""A lowering may give operators that only its own device can run. Such a graph isn't wrong, but it can't be judged."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import fx
from torch._C import DispatchKey

from fxlab.judge.verdict import NO_KERNEL, Status, Stop
from fxlab.plugins import operator_behind


def unwrapped(target: Any) -> Any:
    return target if isinstance(target, torch._ops.OpOverload) else operator_behind(target)


@cache
def _lacks_kernel(op: Any, device: str) -> bool:
    # If ATen's own has none, the pass has chosen an operator for the wrong device.
    if op.namespace in ("aten", "prim", "prims"):
        return False
    if not torch._C._dispatch_has_kernel(op.name()) or op.has_kernel_for_dispatch_key(DispatchKey.BackendSelect):
        return False
    return not torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), torch.device(device).type.upper())


def require_kernels(gm: fx.GraphModule, device: str) -> None:
    for node in gm.graph.nodes:
        if isinstance(op := unwrapped(node.target), torch._ops.OpOverload) and _lacks_kernel(op, device):
            raise Stop(Status.SKIPPED, f"{NO_KERNEL} on {device}: {op}")


def require_modules(errors: Iterable[Exception | None]) -> None:
    """A kernel may need a simulator that isn't installed."""
    for error in errors:
        if isinstance(error, ModuleNotFoundError):
            raise Stop(Status.SKIPPED, f"{NO_KERNEL} without the module {error.name}")
