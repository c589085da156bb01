"""The fake `angle` of a complex tensor keeps its layout, and the real one is contiguous."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def program(x):
    return x.angle()


def test_reproducer():
    x = torch.ones(4, 2, dtype=torch.complex64).t()
    with FakeTensorMode() as mode:
        fake = program(mode.from_tensor(x))
    assert fake.stride() == program(x).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
