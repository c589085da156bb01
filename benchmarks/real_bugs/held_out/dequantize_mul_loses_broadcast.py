"""Cadence's FuseMulTensorIntoDequantPass loses the shape to which a constant factor broadcasts.

It folds the factor into the scale and drops the product, without comparing the two shapes. Found by reading the pass's
source.
"""

import importlib
import typing

import torch
import typing_extensions
from executorch.exir import EdgeCompileConfig, to_edge

vars(typing).setdefault("override", typing_extensions.override)  # Cadence uses it, and Python 3.11 lacks it
PASS = importlib.import_module("executorch.backends.cadence.aot.fuse_ops").FuseMulTensorIntoDequantPass


class Net(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.shape = shape

    def forward(self, x):
        y = torch.ops.quantized_decomposed.dequantize_per_tensor(x, 0.5, 0, -128, 127, torch.int8)
        return y * torch.full(self.shape, 2.0)


def check(net, inputs):
    expected = net(*inputs)
    config = EdgeCompileConfig(_check_ir_validity=False)  # as the backends do
    edge = to_edge(torch.export.export(net, inputs), compile_config=config).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(shape=(3,)), (torch.arange(3, dtype=torch.int8),)


def wrong():
    return Net(shape=(2, 3)), (torch.arange(3, dtype=torch.int8),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
