"""constant_prop_pass freezes torch.rand.

It takes any operator without a varying argument for a constant, and a random draw has none. Found while trying fxlab on
ExecuTorch 1.4.1.
"""

import torch
from executorch.exir import to_edge
from executorch.exir.passes.constant_prop_pass import constant_prop_pass

PASS = constant_prop_pass


class Net(torch.nn.Module):
    def __init__(self, make):
        super().__init__()
        self.make = make

    def forward(self, x):
        return x + self.make(3)


def check(net, inputs):
    graph = PASS(to_edge(torch.export.export(net, inputs)).exported_program()).module()
    for seed in (1, 2):
        torch.manual_seed(seed)
        expected = net(*inputs)
        torch.manual_seed(seed)
        torch.testing.assert_close(graph(*inputs), expected)


def right():
    return Net(torch.ones), (torch.randn(3),)


def wrong():
    return Net(torch.rand), (torch.randn(3),)


if __name__ == "__main__":
    check(*right())
    check(*wrong())
