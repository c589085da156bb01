"""`torch.jit.trace` freezes the sizes in a list that is given to an operator of `torch.ops.aten`, with no warning."""

import torch
from torch.jit._trace import trace


def program(x):
    return torch.ops.aten.new_zeros.default(x, [x.shape[0] + 1])


def test_reproducer():
    traced, x = trace(program, torch.ones(2), check_trace=False), torch.ones(4)
    assert traced(x).shape == program(x).shape, traced(x).shape


if __name__ == "__main__":
    test_reproducer()
