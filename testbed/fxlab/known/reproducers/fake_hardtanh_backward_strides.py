"""The fake `hardtanh_backward` is laid out as the saved tensor is, and the real one as the gradient is."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def program(x):
    return torch.ops.aten.hardtanh_backward(x, x.contiguous(), -1.0, 1.0)


def test_reproducer():
    x = torch.ones(4, 2).t()
    with FakeTensorMode() as mode:
        fake = program(mode.from_tensor(x))
    assert fake.stride() == program(x).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
