"""Qualcomm's DecomposeBinaryAlpha scales both operands when they are one tensor.

It swaps the scaled operand in with `replace_input_with`, which replaces every use of it. Found by reading the pass's
source.
"""

import importlib
import os
from unittest import mock

import torch

with mock.patch.dict(os.environ, EXECUTORCH_BUILDING_WHEEL="1"):  # or the import downloads Qualcomm's SDK
    PASS = importlib.import_module("executorch.backends.qualcomm._passes.decompose_binary_alpha").DecomposeBinaryAlpha


class Net(torch.nn.Module):
    def __init__(self, same):
        super().__init__()
        self.same = same

    def forward(self, x, y):
        return torch.add(x, x if self.same else y, alpha=2)


def check(net, inputs):
    expected = net(*inputs)
    gm = PASS()(torch.export.export(net, inputs).module(check_guards=False)).graph_module
    torch.testing.assert_close(gm(*inputs), expected)


def right():
    return Net(same=False), (torch.randn(3), torch.randn(3))


def wrong():
    return Net(same=True), (torch.randn(3), torch.randn(3))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
