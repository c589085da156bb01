"""Export raises "Unknown symbol" when a check puts a bound on a float `item()`."""

import torch
from torch import nn
from torch.export import export


class Net(nn.Module):
    def forward(self, scales):
        scale = scales[0].item()
        torch._check(scale > 0.0)
        return scales * scale


def test_reproducer():
    # The defect is itself an AssertionError.
    export(Net(), (torch.ones(2),)).module()


if __name__ == "__main__":
    test_reproducer()
