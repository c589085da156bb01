"""RemovePermutesAroundElementwiseOps is wrong across an unsqueeze at a position that the permutation moves.

It inserts the new dimension into the permutation by its position, and into the tensor by the permutation's value there.
It was fixed after 1.4.1, in pytorch/executorch#21551.
"""

import torch
from executorch.backends.transforms.remove_permutes_around_elementwise_ops import RemovePermutesAroundElementwiseOps
from executorch.exir import to_edge

PASS = RemovePermutesAroundElementwiseOps


class Net(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim

    def forward(self, x):
        y = x.permute(0, 2, 1).unsqueeze(self.dim)
        return (y * y).permute(*((0, 1, 3, 2) if self.dim < 2 else (0, 2, 1, 3)))


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(dim=3), (torch.randn(2, 3, 4),)


def wrong():
    return Net(dim=1), (torch.randn(2, 3, 4),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
