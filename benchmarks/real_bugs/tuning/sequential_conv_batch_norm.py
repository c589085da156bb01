"""XNNPACK's FuseBatchNormPass raises on a top-level Sequential of a convolution and a batch norm.

It asks for a placeholder named `0_weight_fused_bn`, which FX renames, and then looks for the name that it asked for. It
was fixed after 1.4.1, in pytorch/executorch#21542.
"""

from collections import OrderedDict

import torch
from executorch.backends.xnnpack._passes import XNNPACKPassManager
from executorch.backends.xnnpack._passes.fuse_batch_norm import FuseBatchNormPass
from executorch.exir import to_edge

PASS = FuseBatchNormPass


def check(net, inputs):
    expected = net(*inputs)
    program = to_edge(torch.export.export(net, inputs)).exported_program()
    program = XNNPACKPassManager(program, [PASS]).transform()
    torch.testing.assert_close(program.module()(*inputs), expected)


def right():
    layers = OrderedDict(conv=torch.nn.Conv2d(3, 3, 2), norm=torch.nn.BatchNorm2d(3))
    return torch.nn.Sequential(layers).eval(), (torch.randn(1, 3, 4, 4),)


def wrong():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 3, 2), torch.nn.BatchNorm2d(3)).eval(), (torch.randn(1, 3, 4, 4),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
