"""Inductor's rewrite of a scatter into a constant tensor rounds float64 values to float32.

It calls `where` on two Python numbers, which gives float32, and converts to the dtype afterwards. Found by reading the
pass's source.
"""

import torch


class Net(torch.nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def forward(self, index):
        return torch.full((2, 3), 0.0, dtype=self.dtype).scatter(1, index, 16777217.0)


def check(net, inputs):
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(net)(*inputs), net(*inputs), rtol=1e-12, atol=0)


def right():
    return Net(torch.float32), (torch.tensor([[0], [2]]),)


def wrong():
    return Net(torch.float64), (torch.tensor([[0], [2]]),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
