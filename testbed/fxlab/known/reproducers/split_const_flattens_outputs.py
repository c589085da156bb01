"""`split_const_subgraphs` loses an exported graph's calling convention, so any result comes back as a flat tuple."""

import torch
from torch import nn
from torch.export import export
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.scale.exp()


def test_reproducer():
    x = torch.ones(3)
    result = split_const_subgraphs(export(Net(), (x,)).module())(x)
    assert isinstance(result, torch.Tensor), type(result)


if __name__ == "__main__":
    test_reproducer()
