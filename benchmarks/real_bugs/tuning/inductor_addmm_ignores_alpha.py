"""Inductor fuses a matrix product and an addition into addmm, and ignores the addition's alpha.

The pattern names no keyword, and the matcher passes over keywords that a pattern doesn't name. Found by reading the
pass's source.
"""

import torch


class Net(torch.nn.Module):
    def __init__(self, alpha):
        super().__init__()
        self.alpha = alpha

    def forward(self, x, y, bias):
        return torch.add(x @ y, bias, alpha=self.alpha)


def check(net, inputs):
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(net)(*inputs), net(*inputs))


def right():
    return Net(alpha=1), (torch.randn(2, 3), torch.randn(3, 4), torch.randn(4))


def wrong():
    return Net(alpha=2), (torch.randn(2, 3), torch.randn(3, 4), torch.randn(4))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
