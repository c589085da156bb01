"""Export's `constant_fold` takes every attribute for a constant, even a buffer that the graph writes."""

from unittest import mock

import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch._export.passes import constant_folding
from torch.export import export


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(2))

    def forward(self, x):
        before = self.total * 2
        self.total.add_(x)
        return before + x


def test_reproducer():
    x = torch.ones(2)
    gm = export(Net(), (x,)).module()
    with mock.patch.object(torch.ops.pt2e_quant, "dequantize_affine", object(), create=True):
        constant_folding.constant_fold(gm)
    seen = [gm(x)[0].item() for _ in range(2)]
    assert seen == [1, 3], seen


if __name__ == "__main__":
    test_reproducer()
