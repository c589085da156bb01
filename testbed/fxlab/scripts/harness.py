"""What a reproducer needs to make its calls. It embeds those that it uses, so they may use only torch."""

from typing import Any

import torch

from fxlab.oracles.interpreting import seed_generators
from fxlab.oracles.observation import named_leaves, uneven_loss


def flat_inputs(args: Any, kwargs: Any) -> list[Any]:
    return [*args, *kwargs.values()]


def run(module: Any, call: Any, seed: int, gradients: bool = False) -> Any:
    """The module's result on fresh inputs, and those inputs."""
    args, kwargs = call()
    inputs = [*args, *kwargs.values()]
    for _, x in named_leaves(inputs) if gradients else ():
        if isinstance(x, torch.Tensor) and x.is_floating_point():
            x.requires_grad_()
    seed_generators(seed)
    with torch.set_grad_enabled(gradients):
        return module(*args, **kwargs), inputs


def raises(module: Any, call: Any) -> bool:
    args, kwargs = call()
    try:
        module(*args, **kwargs)
    except Exception:
        return True
    return False


def by_position(module: Any) -> Any:
    return lambda *args, **kwargs: module(*args, *kwargs.values())


def by_keyword(module: Any, leading: int = 0) -> Any:
    """All but the `leading` inputs, in reverse order."""
    return lambda *args, **kwargs: module(
        *args[:leading], **kwargs, **{f"x{i}": args[i] for i in reversed(range(leading, len(args)))}
    )


def gradient(result: Any, source: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        total = uneven_loss([value for _, value in named_leaves(result)])
    if not isinstance(total, torch.Tensor) or not source.requires_grad:
        return torch.zeros_like(source)
    return torch.autograd.grad(total, source, retain_graph=True, allow_unused=True, materialize_grads=True)[0]


def backpropagate(result: Any, inputs: Any) -> None:
    total = uneven_loss([value for _, value in named_leaves(result)])
    if isinstance(total, torch.Tensor):
        total.backward()


def put_back_state(net: torch.nn.Module, fresh: torch.nn.Module) -> None:
    """Undoes the writes of a run made before the comparison."""
    initial = dict(fresh.named_buffers(remove_duplicate=False))
    for name, buffer in net.named_buffers(remove_duplicate=False):
        buffer.data.copy_(initial.get(name, buffer))


HELPERS = (flat_inputs, run, raises, by_position, by_keyword, gradient, backpropagate, put_back_state)
