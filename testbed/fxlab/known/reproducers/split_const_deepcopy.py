"""A deep copy of the module from `split_const_subgraphs` lacks the folding state, and raises when called."""

import copy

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
    twin = copy.deepcopy(split_const_subgraphs(Net()))
    try:
        twin(torch.ones(3))
    except AttributeError as error:
        assert "has_folding_been_run" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
