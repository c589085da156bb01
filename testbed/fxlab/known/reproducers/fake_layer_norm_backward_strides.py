"""The fake `native_layer_norm_backward` keeps its operands' layout, and the real one is contiguous."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def program(x):
    return torch.ops.aten.native_layer_norm_backward(x, x, [4], x.sum(1, True), x.sum(1, True), x[0], x[0], [True] * 3)[
        0
    ]


def test_reproducer():
    x = torch.ones(4, 2).t()
    with FakeTensorMode() as mode:
        fake = program(mode.from_tensor(x))
    assert fake.stride() == program(x).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
