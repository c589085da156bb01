"""Torch's global settings: reading them, and putting back those that a pass or its graph has left changed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch


def settings_of_torch() -> dict[str, Any]:
    dispatch, function = torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()
    return {
        "a dispatch mode": [torch._C._get_dispatch_stack_at(index) for index in range(dispatch)],
        "a function mode": [torch._C._get_function_stack_at(index) for index in range(function)],
        "the default dtype": torch.get_default_dtype(),
        "grad mode": torch.is_grad_enabled(),
        "CPU autocast": torch.is_autocast_enabled("cpu"),
        "CUDA autocast": torch.is_autocast_enabled("cuda"),
        "anomaly detection": torch.is_anomaly_enabled(),
        "deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
    }


def changed_since(before: dict[str, Any]) -> tuple[str, ...]:
    return tuple(name for name, value in settings_of_torch().items() if value != before[name])


def _leave_modes(name: str, kept: list[Any]) -> None:
    for mode in reversed(settings_of_torch()[name]):
        if mode is getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None) and mode not in kept:
            torch.set_default_device(None)
        elif mode not in kept:
            mode.__exit__(None, None, None)


_SETTERS: dict[str, Callable[[Any], Any]] = {
    "a dispatch mode": partial(_leave_modes, "a dispatch mode"),
    "a function mode": partial(_leave_modes, "a function mode"),
    "the default dtype": torch.set_default_dtype,
    "grad mode": torch.set_grad_enabled,
    "CPU autocast": partial(torch.set_autocast_enabled, "cpu"),
    "CUDA autocast": partial(torch.set_autocast_enabled, "cuda"),
    "anomaly detection": torch.set_anomaly_enabled,
    "deterministic algorithms": torch.use_deterministic_algorithms,
}


def put_back(before: dict[str, Any]) -> tuple[str, ...]:
    """Gives the names of the settings that had changed."""
    changed = changed_since(before)
    for name in changed:
        _SETTERS[name](before[name])
    return changed
