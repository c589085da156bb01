"""With `keep_original_order`, `split_module` raises on an attribute that only the output reads."""

import torch
from torch import nn
from torch.fx import symbolic_trace
from torch.fx.passes.split_module import split_module


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.zeros(3))

    def forward(self, x):
        return self.table, x.sin()


def test_reproducer():
    gm = symbolic_trace(Net())
    try:
        split_module(gm, gm, lambda node: 0, keep_original_order=True)
    except KeyError as error:
        assert "table" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
