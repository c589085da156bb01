"""torchao's _fuse_conv_bn_, which prepare_pt2e runs, is wrong when the convolution's result has another user.

It folds the batch norm into the weights without counting users, so the other user gets normalised values. Found by
reading the pass's source.
"""

import torch
from torchao.quantization.pt2e.utils import _fuse_conv_bn_

PASS = _fuse_conv_bn_


class Net(torch.nn.Module):
    def __init__(self, skip):
        super().__init__()
        self.skip = skip
        self.conv = torch.nn.Conv2d(3, 3, 1)
        self.norm = torch.nn.BatchNorm2d(3)
        self.norm.running_var.uniform_(2, 9)

    def forward(self, x):
        y = self.conv(x)
        return self.norm(y) + (y if self.skip else x)


def check(net, inputs):
    expected = net(*inputs)
    gm = torch.export.export(net, inputs).module()
    PASS(gm)
    torch.testing.assert_close(gm(*inputs), expected)


def right():
    return Net(skip=False).eval(), (torch.randn(1, 3, 4, 4),)


def wrong():
    return Net(skip=True).eval(), (torch.randn(1, 3, 4, 4),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
