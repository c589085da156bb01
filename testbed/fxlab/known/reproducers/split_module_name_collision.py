"""`split_module` turns the dots of a layer's path into underscores, so `a.b` and `a_b` become one layer."""

import torch
from torch import nn
from torch.fx import symbolic_trace
from torch.fx.passes.split_module import split_module


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.a_b = nn.ModuleDict({"b": nn.Sigmoid()}), nn.Softsign()

    def forward(self, x):
        return self.a["b"](x) - self.a_b(x)


def test_reproducer():
    gm, x = symbolic_trace(Net()), torch.zeros(1)
    result = split_module(gm, gm, lambda node: 0)(x)
    assert result.item() == 0.5, result


if __name__ == "__main__":
    test_reproducer()
