"""Putting every random generator back after a pass has run a graph's code, without starting a GPU that is idle."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def restoring_random_state() -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether the block may have drawn from the generator of the CPU or of any GPU."""
    states = {each: each.get_state() for each in (torch.default_generator, *torch.cuda.default_generators)}

    def has_drawn() -> bool:
        started = any(each not in states for each in torch.cuda.default_generators)
        return started or any(not torch.equal(each.get_state(), state) for each, state in states.items())

    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        for generator, state in states.items():
            stack.callback(generator.set_state, state)
        if not torch.cuda.is_initialized():
            stack.callback(_restore_idle_cuda, dict(vars(torch.cuda._lazy_seed_tracker)))
        if (other := _other_running_accelerator()) is not None:
            devices = range(torch.get_device_module(other).device_count())
            stack.enter_context(torch.random.fork_rng(devices, device_type=other.type))
        yield has_drawn


def _restore_idle_cuda(pending_seeds: dict[str, Any]) -> None:
    """Until CUDA starts, its whole random state is the seeding that torch has put off."""
    tracker = torch.cuda._lazy_seed_tracker
    vars(tracker).update(pending_seeds)
    if torch.cuda.is_initialized():  # the graph started it
        for generator in torch.cuda.default_generators:
            generator.manual_seed(generator.initial_seed())
        for seed, _origin in filter(None, tracker.get_calls()):
            seed()


def _other_running_accelerator() -> torch.device | None:
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type == "cuda":
        return None
    return accelerator if getattr(torch.get_device_module(accelerator), "is_initialized", lambda: True)() else None
