"""TICO's DecomposeSliceScatter is wrong for a negative bound.

It compares and adds the bounds as they are written, without counting a negative one from the end. Found by reading the
pass's source.
"""

import torch
from tico.passes.decompose_slice_scatter import DecomposeSliceScatter
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager

PASS = DecomposeSliceScatter


class Net(torch.nn.Module):
    def __init__(self, start):
        super().__init__()
        self.start = start

    def forward(self, x, y):
        return x.slice_scatter(y, 0, self.start)


def check(net, inputs):
    expected = net(*inputs)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([PASS()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), expected)


def right():
    return Net(start=3), (torch.randn(5), torch.randn(2))


def wrong():
    return Net(start=-2), (torch.randn(5), torch.randn(2))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
