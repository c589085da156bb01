"""Inductor's rewrite of `s - s.amax()`, where s is a product, is wrong if the factor varies over what is reduced.

It checks that the factor is constant along each listed dimension, and a maximum over all dimensions lists none. Found
by reading the pass's source.
"""

import torch


class Net(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim

    def forward(self, x, factor):
        scaled = x * factor
        return scaled - scaled.amax(self.dim, keepdim=True)


def check(net, inputs):
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(net)(*inputs), net(*inputs))


def right():
    return Net(dim=(1,)), (torch.randn(2, 3), torch.tensor([[1.0], [3.0]]))


def wrong():
    return Net(dim=()), (torch.randn(2, 3), torch.tensor([[1.0], [3.0]]))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
