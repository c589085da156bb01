"""The settings that a graph can change as it runs and that results depend on."""

from typing import Any, NamedTuple

import torch


class Ambient(NamedTuple):
    grad_enabled: bool
    default_dtype: torch.dtype
    inference_mode: bool
    autocast: Any

    @property
    def is_unusual(self) -> bool:
        """Whether operators behave in ways that the direct rules don't know."""
        return bool(self.autocast) or self.inference_mode


def ambient_state() -> Ambient:
    autocast = torch._C._is_any_autocast_enabled() and tuple(
        (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in ("cpu", "cuda", "xpu", "mps")
    )
    return Ambient(torch.is_grad_enabled(), torch.get_default_dtype(), torch.is_inference_mode_enabled(), autocast)
