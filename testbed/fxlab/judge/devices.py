"""Making a device fit for comparisons, and noticing when a subject has made it unfit."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import torch

from fxlab import timing
from fxlab.errors import UsageError, first_line
from fxlab.judge.gpu_settings import gpu_settings
from fxlab.oracles.exceptions import gist
from fxlab.oracles.interpreting import generators_put_back
from fxlab.oracles.mismatch import Check, Mismatch, Symptom


def require(device: str) -> None:
    if device == "cpu":
        return
    # Counting devices doesn't initialise CUDA, so the process can still fork.
    count = torch.cuda.device_count()
    if int(device.partition(":")[2] or 0) >= count:
        raise UsageError(f"device {device} needs a GPU, and torch {torch.__version__} finds {count or 'none'} here")


def keep_forkable(device: str) -> None:
    """For a process of fxlab's own, before it loads a subject.

    Once a process has asked the driver whether there is a GPU, its forks can't start CUDA. Every export asks, and
    dynamo starts CUDA whenever there is a GPU, even for a graph on the CPU.
    """
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        start_autograd()
    else:
        os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")


def start_autograd() -> None:
    """The first backward pass starts a thread for each device, and after that no fork can differentiate.

    On a CUDA build without a GPU, a fake mode makes up a device, so this must come before any capture.
    """
    if not torch.cuda.device_count():
        with torch.inference_mode(False), torch.enable_grad():
            torch.ones((), requires_grad=True).backward()


def wait_for_device(device: str) -> None:
    """A kernel's failure is raised by some later call. This makes it the next."""
    torch.get_device_module(device).synchronize(device)


def load_gpu_libraries(device: str) -> None:
    """CUDA, cuBLAS and cuDNN take their memory on first use, and none of it should count against a subject."""
    for dtype in (torch.float32, torch.float64, torch.float16):
        x = torch.ones(2, 2, 8, 8, dtype=dtype, device=device, requires_grad=True)
        with torch.enable_grad():
            images = torch.conv2d(x @ x, x, padding=4)
            torch.nn.functional.linear(images, x.new_ones(9, 9), x.new_ones(9)).sum().backward()
    wait_for_device(device)


@contextmanager
def comparable(device: str, bitwise: bool = False) -> Iterator[None]:
    """One thread, and on a GPU its settings. The caller's settings and random state come back."""
    with ExitStack() as stack:
        if (threads := torch.get_num_threads()) > 1:
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        # A capture makes many short-lived objects, and each full collection walks all of torch.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(20_000)
        if device != "cpu":
            stack.enter_context(gpu_settings(device, bitwise))
            wait_for_device(device)  # it starts CUDA, which makes the GPUs' generators
        stack.enter_context(generators_put_back())
        yield


def _poisoning(device: str, error: RuntimeError) -> Mismatch:
    message = f"the pass or its graph leaves the GPU unusable: {first_line(error)}"
    check = Check(f"wait_for_device({device!r})", (wait_for_device,))
    return Mismatch("crash", Symptom.FATAL, message, check, origin=gist(error))


class PoisonWatch:
    """After a device-side assert, every CUDA call in the process raises: the device is poisoned.

    As a context, this swallows the exceptions that follow from that. If the subject was at work when it happened,
    `blame` is called at once.
    """

    def __init__(self, device: str, blame: Callable[[Mismatch], None]) -> None:
        self.device, self._blame = device, blame
        self.error: RuntimeError | None = None

    def _look(self) -> None:
        if self.error is None and self.device != "cpu":
            try:
                wait_for_device(self.device)
            except RuntimeError as error:
                self.error = error

    def _subject_works(self, working: bool) -> None:
        if self.error is None:
            self._look()
            if self.error and not working:
                self._blame(_poisoning(self.device, self.error))

    def __enter__(self) -> Self:
        if self.device != "cpu":
            # First, so that the wait for the subject's kernels counts towards its time limit.
            timing.listeners.insert(0, self._subject_works)
        return self

    def __exit__(self, kind: Any, raised: BaseException | None, traceback: Any) -> bool:
        if self.device != "cpu":
            timing.listeners.remove(self._subject_works)
        self._look()
        return self.error is not None and isinstance(raised, Exception)

    @property
    def reason(self) -> str:
        assert self.error is not None
        return f"the GPU fails with {gist(self.error)}"
