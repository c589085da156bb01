"""`torch.jit.trace` can't record a backward operator that takes a list of flags for the gradients that it wants."""

import torch
from torch.jit._trace import trace


def backward(x):
    return torch.ops.aten.convolution_backward(x, x, x, [1], [1], [0], [1], False, [0], 1, [True, True, True])


def test_reproducer():
    try:
        trace(backward, (torch.ones(1, 1, 1),))
    except RuntimeError as error:
        assert "unsupported argument type" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
