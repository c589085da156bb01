"""When checks leave an `item()` one value, strict export puts that value in its place and drops the check."""

import torch
from torch import nn
from torch.export import export


class Net(nn.Module):
    def forward(self, counts):
        torch._check(counts[0].item() == 3)
        return counts + 1


def test_reproducer():
    gm = export(Net(), (torch.tensor([3, 0]),), strict=True).module()
    try:
        gm(torch.tensor([4, 0]))
    except RuntimeError:
        return
    raise AssertionError("the graph accepts 4")


if __name__ == "__main__":
    test_reproducer()
