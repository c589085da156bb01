"""Export's `constant_fold` looks up `pt2e_quant.dequantize_affine`, which torch never registers, so it raises on any
foldable node.
"""

import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch._export.passes import constant_folding
from torch.fx import symbolic_trace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.scale.exp()


def test_reproducer():
    try:
        constant_folding.constant_fold(symbolic_trace(Net()))
    except AttributeError as error:
        assert "dequantize_affine" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
