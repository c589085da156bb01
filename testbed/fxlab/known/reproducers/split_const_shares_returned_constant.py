"""`split_const_subgraphs` returns the stored constant itself where eager makes a fresh tensor."""

import torch
from torch import nn
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(3))

    def forward(self, x):
        return -x, self.scale.exp()


def test_reproducer():
    folded, x = split_const_subgraphs(Net()), torch.ones(3)
    folded(x)[1].detach().add_(1)
    assert folded(x)[1].tolist() == [1, 1, 1], folded(x)[1]


if __name__ == "__main__":
    test_reproducer()
