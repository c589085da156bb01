"""The parts of CUDA that fxlab has to allow for, as torch's source describes them.

To fxlab, any device but "cpu" is a GPU, so the tensors of `DEVICE` are real ones that take the GPU's path.
"""

import operator
import os
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from unittest import mock

import torch

from fxlab.judge.trial import Trial

DEVICE = "cpu:0"
# Whatever makes, copies or compares a tensor reaches one of these.
_KERNELS = ("empty.memory_format", "empty_strided", "clone", "copy_", "equal", "add.Tensor")

gpu = SimpleNamespace(asserted=False, in_use=False)


def _raise_if_asserted(*_):
    if gpu.asserted and gpu.in_use:
        raise torch.AcceleratorError("CUDA error: device-side assert triggered\nCUDA kernel errors might be...")


class Generator(torch.Generator):
    def set_state(self, state):
        _raise_if_asserted()
        return super().set_state(state)

    def manual_seed(self, seed):
        _raise_if_asserted()
        return super().manual_seed(seed)


def _sticky(name):
    kernel = torch.library.get_kernel(f"aten::{name}", "CPU")

    def run(keys, *args, **kwargs):
        _raise_if_asserted()
        return kernel.call_boxed(keys, *args, **kwargs)

    return run


@contextmanager
def in_use():
    """Here the CPU stands for the GPU. Elsewhere it is itself, and works whatever has become of the GPU."""
    with torch.library._scoped_library("aten", "IMPL") as gpu.library, mock.patch.object(gpu, "in_use", True):
        if gpu.asserted:
            _break_kernels()
        yield


def _break_kernels():
    for name in _KERNELS:
        gpu.library.impl(name, _sticky(name), "CPU", with_keyset=True, allow_override=True)


@contextmanager
def installed():
    """Two GPUs, of which a device-side assert leaves nothing that works."""
    with (
        mock.patch.object(gpu, "asserted", False),
        mock.patch.object(torch.cpu, "synchronize", _raise_if_asserted),
        mock.patch("fxlab.oracles.interpreting.torch", _TorchWithGpus()),
        mock.patch.object(Trial, "run", in_use()(Trial.run)),
    ):
        yield


class _TorchWithGpus:
    """Only fxlab is shown the generators, since torch would go on to use the GPUs themselves."""

    def __init__(self):
        gpu.generators, gpu.started = (Generator(), Generator()), True
        self.cuda = SimpleNamespace(is_initialized=lambda: gpu.started, default_generators=gpu.generators)

    def __getattr__(self, name):
        return getattr(torch, name)


def failing_kernel(x):
    """Its launch succeeds. It is the calls after it that raise."""
    if gpu.in_use and not gpu.asserted:
        gpu.asserted = True
        _break_kernels()
    return x


def asserts_in_the_graph(gm):
    for node in gm.graph.nodes:
        if node.target in (operator.neg, torch.neg, "neg", torch.ops.aten.neg.default):
            node.op, node.target, node.args, node.kwargs = (
                "call_function",
                failing_kernel,
                tuple(node.all_input_nodes),
                {},
            )


def asserts_in_the_pass(gm):
    failing_kernel(None)


def dropout_kernel(x, p, train):
    """Each thread draws for as many neighbours as it can load at once, which the layout and the address decide."""
    dense = torch._prims_common.is_non_overlapping_and_dense_or_false(x)
    width = next(n for n in (4, 2, 1) if n == 1 or (dense and x.storage_offset() % n == 0 and x.numel() % n == 0))
    mask = (torch.rand(x.numel()) > p).view(width, -1).t().reshape(x.shape)
    return x * mask / (1 - p), mask


def install_driver():
    """One GPU that can be counted. Counting it, as `is_available` does, stops this process's forks from using it."""
    counted_in = []

    @cache
    def count():
        counted_in.append(os.getpid())
        return 0 if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else 1

    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    torch._C._cuda_getDeviceCount = count
    torch.cuda._is_in_bad_fork = lambda: counted_in not in ([], [os.getpid()])
