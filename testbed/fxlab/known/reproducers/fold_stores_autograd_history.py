"""With gradients enabled, `constant_fold` stores tensors that have a `grad_fn`, and the module can no longer be
deep-copied.
"""

import copy

import torch
from torch import nn
from torch._inductor.constant_folding import constant_fold
from torch.fx import symbolic_trace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.scale.exp()


def test_reproducer():
    gm = symbolic_trace(Net())
    constant_fold(gm)
    try:
        copy.deepcopy(gm)
    except RuntimeError as error:
        assert "graph leaves" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
