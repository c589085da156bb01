"""TICO's LowerCopy drops the conversion that a copy makes.

It replaces the copy with its source, whatever the dtype of the destination. Found by reading the pass's source.
"""

import torch
from tico.passes.lower_copy import LowerCopy
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager

PASS = LowerCopy


class Net(torch.nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def forward(self, x):
        return torch.zeros(2, dtype=self.dtype).copy_(x) * 1.5


def check(net, inputs):
    expected = net(*inputs)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([PASS()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), expected)


def right():
    return Net(torch.float32), (torch.tensor([0.5, 2.7]),)


def wrong():
    return Net(torch.int32), (torch.tensor([0.5, 2.7]),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
