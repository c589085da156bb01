"""`constant_fold` doesn't look for unknown values inside a `slice`, so it raises on `weight[x.size(0):]`."""

import torch
from torch import fx, nn
from torch._inductor.constant_folding import constant_fold


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(5))

    def forward(self, x):
        return self.weight[x.size(0) :]


def test_reproducer():
    try:
        constant_fold(fx.symbolic_trace(Net()))
    except TypeError as error:
        raise AssertionError(error) from error


if __name__ == "__main__":
    test_reproducer()
