"""Arm's DecomposeRoundPass doesn't round ties to even.

It computes floor(x + 0.5) or ceil(x - 0.5), which rounds ties away from zero. Found while trying fxlab on ExecuTorch
1.4.1.
"""

import torch
from executorch.backends.arm._passes.decompose_round_pass import DecomposeRoundPass
from executorch.exir import to_edge

PASS = DecomposeRoundPass


class Net(torch.nn.Module):
    def forward(self, x):
        return x.round()


def check(net, inputs):
    expected = net(*inputs)
    edge = to_edge(torch.export.export(net, inputs)).transform([PASS()])
    torch.testing.assert_close(edge.exported_program().module()(*inputs), expected)


def right():
    return Net(), (torch.tensor([0.4, 2.6]),)


def wrong():
    return Net(), (torch.tensor([0.5, 2.5]),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
