"""Making a device fit for comparisons."""

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from fxlab.errors import UsageError


def require(device: str) -> None:
    if device == "cpu":
        return
    # Counting devices doesn't initialise CUDA, so the process can still fork.
    count = torch.cuda.device_count()
    if int(device.partition(":")[2] or 0) >= count:
        raise UsageError(f"device {device} needs a GPU, and torch {torch.__version__} finds {count or 'none'} here")


@contextmanager
def _set(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def comparable(device: str) -> Iterator[None]:
    """One thread; on CUDA, no TF32 and deterministic algorithms. The caller's settings and random state come back."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        # A capture makes many short-lived objects, and each full collection walks all of torch.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(20_000)
        gpus = [] if device == "cpu" or not torch.cuda.is_available() else [torch.device(device).index or 0]
        if device != "cpu":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            for owner in (torch.backends.cuda.matmul, torch.backends.cudnn):
                stack.enter_context(_set(owner, "allow_tf32", False))
            stack.enter_context(_set(torch.backends.cudnn, "benchmark", False))
            before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
            stack.callback(torch.use_deterministic_algorithms, before[0], warn_only=before[1])
            # Some operators have no deterministic kernel. They differ by rounding only, which the oracles allow.
            torch.use_deterministic_algorithms(True, warn_only=True)
        stack.enter_context(torch.random.fork_rng(gpus))
        yield


def is_poisoned(device: str) -> bool:
    """After a device-side assert, every CUDA call in the process fails."""
    try:
        if device != "cpu":
            torch.cuda.synchronize(device)
    except RuntimeError:
        return True
    return False
