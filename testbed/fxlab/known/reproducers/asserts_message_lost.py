"""Non-strict export replaces the message given to `torch._check` with a generated one."""

import torch
from torch import nn
from torch.export import export


class Net(nn.Module):
    def forward(self, counts):
        n = counts.item()
        torch._check(n % 4 == 0, lambda: "pad to four")
        return torch.ones(2) * n


def test_reproducer():
    gm = export(Net(), (torch.tensor([8]),)).module()
    try:
        gm(torch.tensor([7]))
    except RuntimeError as error:
        assert "pad to four" in str(error), error


if __name__ == "__main__":
    test_reproducer()
