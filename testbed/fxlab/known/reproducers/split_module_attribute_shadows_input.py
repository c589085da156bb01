"""`split_module` gives an attribute's node the name of an input, when they are called alike, and the attribute then
takes the input's place.
"""

import torch
from torch import nn
from torch.export import export
from torch.fx.passes.split_module import split_module


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mask = nn.Buffer(torch.zeros(2))

    def forward(self, mask):
        return (mask - self.mask,)


def test_reproducer():
    x = torch.ones(2)
    gm = export(Net(), (x,)).module()
    (result,) = split_module(gm, gm, lambda node: 0)(x)
    assert result.tolist() == [1, 1], result


if __name__ == "__main__":
    test_reproducer()
