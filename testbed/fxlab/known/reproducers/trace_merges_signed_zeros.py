"""A trace takes the constants 0.0 and -0.0 for one, so a division by the latter has the wrong sign."""

import torch
from torch.jit._trace import trace


def both_zeros(x):
    return x + 0.0, x / -0.0


def test_reproducer():
    x = torch.ones(2)
    found = trace(both_zeros, (x,), check_trace=False)(x)[1]
    assert torch.equal(found, both_zeros(x)[1]), found


if __name__ == "__main__":
    test_reproducer()
