"""Qualcomm's FuseConsecutiveCast drops a cast that changes values.

It keeps only the last of a chain of casts, even where an earlier one truncates to an integer or a bool. Found by
reading the pass's source.
"""

import importlib
import os
from unittest import mock

import torch
from executorch.exir import to_edge

with mock.patch.dict(os.environ, EXECUTORCH_BUILDING_WHEEL="1"):  # or the import downloads Qualcomm's SDK
    PASS = importlib.import_module("executorch.backends.qualcomm._passes.fuse_consecutive_cast").FuseConsecutiveCast


class Net(torch.nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def forward(self, x):
        return x.to(self.dtype).float()


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(torch.float64), (torch.tensor([0.5, 2.7]),)


def wrong():
    return Net(torch.int32), (torch.tensor([0.5, 2.7]),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
