"""`torch.jit.trace` makes sizes tensors, which `torch._check` refuses, so a program that checks a size can't be
traced.
"""

import torch
from torch.jit._trace import trace


def program(x):
    torch._check(x.shape[0] > 1)
    return x.sin()


def test_reproducer():
    try:
        trace(program, (torch.ones(3),))
    except TypeError as error:
        assert "cond must be a bool" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
