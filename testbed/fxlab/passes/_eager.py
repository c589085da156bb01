"""Running operators for real in the middle of a pass, leaving the caller's settings as they were."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes


@contextmanager
def plain_eager() -> Iterator[None]:
    """Runs operators for real and with no history, whatever modes the caller has entered."""
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch.inference_mode(False),
        torch._C._DisableAutocast(),
        torch.no_grad(),
    ):
        yield
