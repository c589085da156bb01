"""`constant_fold` knows random operators only as ATen overloads, so it freezes the draw of a torch-level one."""

import torch
from torch import nn
from torch._inductor.constant_folding import constant_fold
from torch.fx import symbolic_trace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.odds = nn.Parameter(torch.full((64,), 0.5))

    def forward(self, x):
        return x * torch.bernoulli(self.odds)


def test_reproducer():
    gm, x = symbolic_trace(Net()), torch.ones(64)
    constant_fold(gm)
    assert not torch.equal(gm(x), gm(x)), "two calls drew the same mask"


if __name__ == "__main__":
    test_reproducer()
