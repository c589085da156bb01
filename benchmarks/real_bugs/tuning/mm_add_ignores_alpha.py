"""Cadence's FuseMMWithAdd ignores the alpha of the addition.

It builds the addmm from the addition's operands, and never reads its keywords. Found while trying fxlab on ExecuTorch
1.4.1.
"""

import importlib
import typing

import torch
import typing_extensions
from executorch.exir import to_edge

vars(typing).setdefault("override", typing_extensions.override)  # Cadence uses it, and Python 3.11 lacks it
PASS = importlib.import_module("executorch.backends.cadence.aot.fuse_ops").FuseMMWithAdd


class Net(torch.nn.Module):
    def __init__(self, alpha):
        super().__init__()
        self.alpha = alpha

    def forward(self, x, y, bias):
        return torch.add(x @ y, bias, alpha=self.alpha).relu()


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(alpha=1), (torch.randn(2, 3), torch.randn(3, 4), torch.randn(4))


def wrong():
    return Net(alpha=2), (torch.randn(2, 3), torch.randn(3, 4), torch.randn(4))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
