"""The fake `convolution_backward` sizes the bias gradient from `bias_sizes`, while the real one sizes it from the
weight.
"""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def bias_gradient():
    tensors = torch.ones(2, 4, 3), torch.ones(2, 2, 3), torch.ones(4, 2, 1)
    options = [1], [0], [1], False, [0], 1, [True, True, True]
    return torch.ops.aten.convolution_backward(*tensors, [7], *options)[2]


def test_reproducer():
    with FakeTensorMode():
        fake = bias_gradient()
    assert fake.shape == bias_gradient().shape, fake.shape


if __name__ == "__main__":
    test_reproducer()
