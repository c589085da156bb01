"""Export assumes that a data-dependent size isn't 1, and asserts equality where eager would broadcast."""

import torch
from torch import nn
from torch.export import export


class Net(nn.Module):
    def forward(self, a, b):
        return a[a > 0] * b[b > 0]


def test_reproducer():
    gm = export(Net(), (torch.ones(2), torch.ones(2))).module()
    try:
        gm(torch.tensor([1.0, 0.0]), torch.ones(2))
    except RuntimeError as error:
        assert "Runtime assertion failed" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
