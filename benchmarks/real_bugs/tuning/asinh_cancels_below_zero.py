"""Arm's DecomposeAsinhPass loses all accuracy on large negative numbers.

It computes log(x + sqrt(x * x + 1)), whose sum cancels below zero: asinh(-5000) becomes -inf. Found by reading the
pass's source.
"""

import torch
from executorch.backends.arm._passes.decompose_asinh_pass import DecomposeAsinhPass
from executorch.exir import to_edge

PASS = DecomposeAsinhPass


class Net(torch.nn.Module):
    def forward(self, x):
        return x.asinh()


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(), (torch.tensor([300.0, 5000.0]),)


def wrong():
    return Net(), (torch.tensor([-300.0, -5000.0]),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
