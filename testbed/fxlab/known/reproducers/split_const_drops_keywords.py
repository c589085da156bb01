"""The module from `split_const_subgraphs` accepts keyword arguments and doesn't pass them on."""

import torch
from torch import nn
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.scale.exp()


def test_reproducer():
    folded = split_const_subgraphs(Net())
    try:
        folded(x=torch.ones(3))
    except TypeError as error:
        assert "missing 1 required positional argument" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
