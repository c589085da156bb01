"""Qualcomm's DecomposeRoll is wrong for a negative dimension.

It builds its index by repeating a slice `dim` times, so for a negative dim it slices dimension 0. Found by reading the
pass's source.
"""

import importlib
import os
from unittest import mock

import torch

with mock.patch.dict(os.environ, EXECUTORCH_BUILDING_WHEEL="1"):  # or the import downloads Qualcomm's SDK
    PASS = importlib.import_module("executorch.backends.qualcomm._passes.decompose_roll").DecomposeRoll


class Net(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim

    def forward(self, x):
        return x.roll(1, self.dim)


def check(net, inputs):
    expected = net(*inputs)
    gm = PASS()(torch.export.export(net, inputs).module(check_guards=False)).graph_module
    torch.testing.assert_close(gm(*inputs), expected)


def right():
    return Net(dim=1), (torch.randn(2, 4),)


def wrong():
    return Net(dim=-1), (torch.randn(2, 4),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
