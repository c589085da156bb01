"""The fake `mkldnn_rnn_layer`, behind a CPU `nn.LSTM`, gives an empty workspace where the real one allocates it for
backward.
"""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def workspace():
    x, state, weight, bias = torch.ones(2, 1, 3), torch.ones(1, 3), torch.ones(12, 3), torch.ones(12)
    options = False, [], 2, 3, 1, True, False, False, False
    return torch.ops.aten.mkldnn_rnn_layer(x, weight, weight, bias, bias, state, state, *options)[3]


def test_reproducer():
    with FakeTensorMode():
        fake = workspace()
    assert fake.shape == workspace().shape, fake.shape


if __name__ == "__main__":
    test_reproducer()
