"""The settings that results depend on. A graph can change them as it runs, and a program between two runs."""

import functools
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True, eq=False)
class Ambient:
    """Equal settings are one object, so they hash by identity."""

    is_unusual: bool  # whether operators behave in ways that the direct rules don't know
    settings: tuple[Any, ...]


_interned = functools.cache(Ambient)


def ambient_state() -> Ambient:
    autocast = torch._C._is_any_autocast_enabled() and tuple(
        (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in ("cpu", "cuda", "xpu", "mps")
    )
    inference_mode = torch.is_inference_mode_enabled()
    backends = (
        torch._C._get_mkldnn_enabled(),
        torch._C._get_cudnn_enabled(),
        torch._C._get_flash_sdp_enabled(),
        torch._C._get_mem_efficient_sdp_enabled(),
        torch._C._get_cudnn_sdp_enabled(),
        torch._C._get_math_sdp_enabled(),
        *torch._C._get_sdp_priority_order(),
        torch.backends.mha.get_fastpath_enabled(),
        torch.are_deterministic_algorithms_enabled(),
        torch.get_num_threads() > 1,
    )
    settings = torch.is_grad_enabled(), torch.get_default_dtype(), inference_mode, autocast, *backends
    return _interned(bool(autocast) or inference_mode, settings)
