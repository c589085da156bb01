"""XNNPACK's FuseBatchNormPass is wrong when one convolution layer feeds two batch norms.

It names the fused weight after the convolution's alone, so the second fusion is given the first one's weight. Found
while trying fxlab on ExecuTorch 1.4.1.
"""

import torch
from executorch.backends.xnnpack._passes import XNNPACKPassManager
from executorch.backends.xnnpack._passes.fuse_batch_norm import FuseBatchNormPass
from executorch.exir import to_edge

PASS = FuseBatchNormPass


class Net(torch.nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.shared = shared
        self.conv, self.other = torch.nn.Conv2d(3, 3, 2), torch.nn.Conv2d(3, 3, 2)
        self.first, self.second = torch.nn.BatchNorm2d(3), torch.nn.BatchNorm2d(3)
        self.second.running_var.fill_(4)

    def forward(self, x):
        other = self.conv if self.shared else self.other
        return self.first(self.conv(x)), self.second(other(x + 1))


def check(net, inputs):
    expected = net(*inputs)
    program = to_edge(torch.export.export(net, inputs)).exported_program()
    program = XNNPACKPassManager(program, [PASS]).transform()
    torch.testing.assert_close(program.module()(*inputs), expected)


def right():
    return Net(shared=False).eval(), (torch.randn(1, 3, 4, 4),)


def wrong():
    return Net(shared=True).eval(), (torch.randn(1, 3, 4, 4),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
