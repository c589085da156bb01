"""Strict export moves a check out of a `torch.cond` branch, so it rejects inputs that take the other branch."""

import torch
from torch import nn
from torch.export import export


def few(rows):
    torch._check(rows.shape[0] < 3)
    return rows.cos()


class Net(nn.Module):
    def forward(self, x, strict):
        return torch.cond(strict, few, lambda rows: rows.sin(), (x[x != 0],))


def test_reproducer():
    args = torch.ones(5), torch.tensor(False)
    gm = export(Net(), args, strict=True).module()
    try:
        gm(*args)
    except RuntimeError as error:
        assert "Runtime assertion failed" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
