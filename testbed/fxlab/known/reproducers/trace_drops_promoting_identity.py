"""A module from `torch.jit.trace` drops a multiplication by 1 when it runs, though that turns bools into integers."""

import torch
from torch.jit._trace import trace


def count_differences(x):
    return x.logical_xor(x) * 1


def test_reproducer():
    x = torch.ones(3)
    traced = trace(count_differences, (x,), check_trace=False)
    assert [traced(x).dtype for _ in range(3)] == [count_differences(x).dtype] * 3


if __name__ == "__main__":
    test_reproducer()
