"""Cadence's RemoveNopAddOpPass ignores the alpha of an addition to zeros.

It replaces `0 + alpha * x` with x, and never reads the keywords. Found by reading the pass's source.
"""

import importlib
import typing

import torch
import typing_extensions
from executorch.exir import to_edge

vars(typing).setdefault("override", typing_extensions.override)  # Cadence uses it, and Python 3.11 lacks it
PASS = importlib.import_module("executorch.backends.cadence.aot.remove_ops").RemoveNopAddOpPass


class Net(torch.nn.Module):
    def __init__(self, alpha):
        super().__init__()
        self.alpha = alpha

    def forward(self, x):
        return torch.add(torch.zeros(3), x, alpha=self.alpha).relu()


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(alpha=1), (torch.rand(3),)


def wrong():
    return Net(alpha=2), (torch.rand(3),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
