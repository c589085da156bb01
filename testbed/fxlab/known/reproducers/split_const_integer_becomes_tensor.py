"""`split_const_subgraphs` stores a folded integer, such as a weight's size, as a float tensor of one element."""

import torch
from torch import nn
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.table.size(0)


def test_reproducer():
    result = split_const_subgraphs(Net())(torch.tensor(2))
    assert result.dtype == torch.int64, result


if __name__ == "__main__":
    test_reproducer()
