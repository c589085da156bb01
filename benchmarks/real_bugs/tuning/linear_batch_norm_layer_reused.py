"""torchao's _fuse_linear_bn_, which prepare_pt2e runs, changes a layer that is also used without its batch norm.

It overwrites the layer's weights with the fused ones, which every other call of the layer reads too. Found by reading
the pass's source.
"""

import torch
from torchao.quantization.pt2e.utils import _fuse_linear_bn_

PASS = _fuse_linear_bn_


class Net(torch.nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.shared = shared
        self.linear, self.other = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
        self.norm = torch.nn.BatchNorm1d(3)
        self.norm.running_var.uniform_(2, 9)

    def forward(self, x):
        other = self.linear if self.shared else self.other
        return other(self.norm(self.linear(x)))


def check(net, inputs):
    expected = net(*inputs)
    gm = torch.export.export(net, inputs).module()
    PASS(gm)
    torch.testing.assert_close(gm(*inputs), expected)


def right():
    return Net(shared=False).eval(), (torch.randn(2, 3),)


def wrong():
    return Net(shared=True).eval(), (torch.randn(2, 3),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
