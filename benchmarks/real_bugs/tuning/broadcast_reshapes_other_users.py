"""Qualcomm's ExpandBroadcastTensorShape changes the rank that other users of a broadcast operand see.

It hands the reshaped operand to all of its users, and not only to the operator that broadcasts it. It was fixed after
1.4.1, in pytorch/executorch#21583.
"""

import importlib
import os
from unittest import mock

import torch
from executorch.exir import to_edge

with mock.patch.dict(os.environ, EXECUTORCH_BUILDING_WHEEL="1"):  # or the import downloads Qualcomm's SDK
    PASS = importlib.import_module(
        "executorch.backends.qualcomm._passes.expand_broadcast_tensor_shape"
    ).ExpandBroadcastTensorShape


class Net(torch.nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.shared = shared

    def forward(self, x, y):
        return x + y, (y if self.shared else x).softmax(0)


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(shared=False), (torch.randn(2, 3), torch.randn(3))


def wrong():
    return Net(shared=True), (torch.randn(2, 3), torch.randn(3))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
