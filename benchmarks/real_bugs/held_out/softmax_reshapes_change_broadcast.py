"""TICO's RemoveRedundantReshapePattern3 changes how a mask is broadcast before a softmax.

It drops the reshapes of both addends if their inputs can be broadcast at all, even along other dimensions. Found by
reading the pass's source.
"""

import torch
from tico.passes.convert_layout_op_to_reshape import ConvertLayoutOpToReshape
from tico.passes.remove_redundant_reshape import RemoveRedundantReshapePattern3
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager

PASS = RemoveRedundantReshapePattern3


class Net(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.shape = shape

    def forward(self, x, mask):
        return (x.reshape(1, 3, 3) + mask.reshape(self.shape)).softmax(-1).reshape(3, 3)


def check(net, inputs):
    expected = net(*inputs)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([ConvertLayoutOpToReshape(), PASS()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), expected)


def right():
    return Net(shape=(1, 1, 3)), (torch.randn(3, 3), torch.randn(3))


def wrong():
    return Net(shape=(1, 3, 1)), (torch.randn(3, 3), torch.randn(3))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
