"""DecomposeScaledDotProductAttention raises on cross-attention with three-dimensional operands.

It takes dimension 1 for the heads, which at rank 3 is the sequence, and demands that queries and keys agree in it.
Found by reading the pass's source.
"""

import torch
from executorch.backends.transforms.decompose_sdpa import DecomposeScaledDotProductAttention

PASS = DecomposeScaledDotProductAttention


class Net(torch.nn.Module):
    def forward(self, query, memory):
        return torch.nn.functional.scaled_dot_product_attention(query, memory, memory)


def check(net, inputs):
    expected = net(*inputs)
    gm = PASS()(torch.export.export(net, inputs).module(check_guards=False)).graph_module
    torch.testing.assert_close(gm(*inputs), expected)


def right():
    return Net(), (torch.randn(2, 1, 3, 8), torch.randn(2, 1, 5, 8))


def wrong():
    return Net(), (torch.randn(2, 3, 8), torch.randn(2, 5, 8))


if __name__ == "__main__":
    check(*right())
    check(*wrong())
