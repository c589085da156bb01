"""`torch.jit.trace` takes the result of a `type_as` that changes nothing for a copy, and drops a later write to it."""

import torch
from torch.jit._trace import trace


def program(x):
    result = x.type_as(x).sin()
    x.neg_()
    return result


def test_reproducer():
    traced = trace(program, (torch.ones(1),), check_trace=False)
    traced(x := torch.ones(1))
    assert x.item() == -1, x


if __name__ == "__main__":
    test_reproducer()
