"""`constant_fold` returns the stored constant itself where eager makes a fresh tensor, so editing one call's result
changes the next.
"""

import torch
from torch import nn
from torch._inductor.constant_folding import constant_fold
from torch.fx import symbolic_trace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(3))

    def forward(self):
        return self.scale.exp()


def test_reproducer():
    gm = symbolic_trace(Net())
    with torch.no_grad():
        constant_fold(gm)
    gm().add_(1)
    assert gm().tolist() == [1, 1, 1], gm()


if __name__ == "__main__":
    test_reproducer()
