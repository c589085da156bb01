"""Strict export raises on a `torch._check` that has a message."""

import torch
from torch import nn
from torch.export import export


class Net(nn.Module):
    def forward(self, counts):
        n = counts.item()
        torch._check(n % 4 == 0, lambda: "pad to four")
        return torch.ones(2) * n


def test_reproducer():
    try:
        export(Net(), (torch.tensor([8]),), strict=True)
    except AttributeError as error:
        assert "'function' object has no attribute" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
