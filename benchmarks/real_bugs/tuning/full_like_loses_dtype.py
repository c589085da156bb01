"""Cadence's ReplaceFullLikeWithFullPass loses the dtype.

It gives `full` only the shape and the value, so the value's Python type decides the dtype. It was fixed after 1.4.1, in
pytorch/executorch#21560.
"""

import importlib
import typing

import torch
import typing_extensions
from executorch.exir import to_edge

vars(typing).setdefault("override", typing_extensions.override)  # Cadence uses it, and Python 3.11 lacks it
PASS = importlib.import_module("executorch.backends.cadence.aot.replace_ops").ReplaceFullLikeWithFullPass


class Net(torch.nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, x):
        return torch.full_like(x, self.value)


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(value=2.0), (torch.randn(3),)


def wrong():
    return Net(value=2), (torch.randn(3),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
