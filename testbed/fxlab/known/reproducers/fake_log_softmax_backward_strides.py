"""The fake `_log_softmax_backward_data` keeps its operands' layout, and the real one is contiguous."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def program(x):
    return torch.ops.aten._log_softmax_backward_data(x, x, 0, x.dtype)


def test_reproducer():
    x = torch.ones(4, 2).t()
    with FakeTensorMode() as mode:
        fake = program(mode.from_tensor(x))
    assert fake.stride() == program(x).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
