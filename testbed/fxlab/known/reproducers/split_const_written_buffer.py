"""`split_const_subgraphs` takes every attribute for a constant, even a buffer that the graph writes."""

import torch
from torch import nn
from torch.export import export
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(2))

    def forward(self, x):
        before = self.total * 2
        self.total.add_(x)
        return (before + x,)


def test_reproducer():
    x = torch.ones(2)
    folded = split_const_subgraphs(export(Net(), (x,)).module())
    seen = [folded(x)[0][0].item() for _ in range(2)]
    assert seen == [1, 3], seen


if __name__ == "__main__":
    test_reproducer()
