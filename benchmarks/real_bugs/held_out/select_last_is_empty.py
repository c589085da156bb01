"""TICO's LowerSelectCopyToSlice breaks `x[-1]`.

It slices from index to index + 1, and the slice from -1 to 0 is empty. Found by reading the pass's source.
"""

import torch
from tico.passes.lower_to_slice import LowerSelectCopyToSlice
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager

PASS = LowerSelectCopyToSlice


class Net(torch.nn.Module):
    def __init__(self, index):
        super().__init__()
        self.index = index

    def forward(self, x):
        return x[self.index]


def check(net, inputs):
    expected = net(*inputs)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([PASS()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), expected)


def right():
    return Net(index=-2), (torch.randn(3, 2),)


def wrong():
    return Net(index=-1), (torch.randn(3, 2),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
