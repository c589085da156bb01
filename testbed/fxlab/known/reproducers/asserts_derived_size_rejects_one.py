"""An exported module's guards reject size 1, which its `Dim` allows, when another size is a multiple of that `Dim`."""

import torch
from torch import nn
from torch.export import Dim, export


class Net(nn.Module):
    def forward(self, pairs, x):
        return pairs.view(2, -1)[1] * x


def test_reproducer():
    n = Dim("n", min=1, max=16)
    gm = export(Net(), (torch.ones(10), torch.ones(5)), dynamic_shapes=({0: 2 * n}, {0: n})).module()
    try:
        gm(torch.ones(2), torch.ones(1))
    except AssertionError as error:
        assert "Guard failed" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
