"""What every model builder shares: a private seed, distinct weights, eval mode and the device."""

from collections.abc import Callable

import torch
from torch import nn

Example = tuple[nn.Module, tuple[torch.Tensor, ...]]
Builder = Callable[..., Example]


def seeded(describe: Builder) -> Builder:
    """Turn a function that makes a model on the CPU into a repeatable builder with a `device` option."""

    def build(*, device: str | torch.device = "cpu", seed: int = 0, **sizes: int) -> Example:
        for name, size in sizes.items():
            if size < 1:
                raise ValueError(f"{name} must be at least 1, not {size}")
        # Drawn on the CPU, so that every device gets the same numbers and no other generator is touched.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            module, args = describe(**sizes)
            _perturb(module)
        return module.eval().to(device), tuple(arg.to(device) for arg in args)

    build.__doc__ = describe.__doc__
    return build


@torch.no_grad()
def _perturb(module: nn.Module) -> None:
    """Fresh models have zero biases, unit variances and cloned layers, which would hide a pass's mistakes."""
    for parameter in module.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.02)
    for name, buffer in module.named_buffers():
        if name.endswith("running_mean"):
            buffer.normal_(std=0.1)
        elif name.endswith("running_var"):
            buffer.uniform_(0.5, 1.5)
