"""`constant_fold_uniform_value` bakes in a one-element buffer even if the graph writes it."""

import torch
from torch import nn
from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value
from torch.export import export


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(1))

    def forward(self, x):
        before = self.total * 2
        self.total.add_(x)
        return before + x


def test_reproducer():
    x = torch.ones(1)
    gm = export(Net(), (x,)).run_decompositions().module()
    constant_fold_uniform_value(gm)
    gm.recompile()
    seen = [gm(x).item() for _ in range(2)]
    assert seen == [1, 3], seen


if __name__ == "__main__":
    test_reproducer()
