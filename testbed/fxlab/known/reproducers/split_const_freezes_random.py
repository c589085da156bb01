"""`split_const_subgraphs` asks `Node.is_impure`, which doesn't know that dropout is random, so one draw is kept for
good.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(64))

    def forward(self, x):
        return x * F.dropout(self.scale, 0.5, training=True)


def test_reproducer():
    folded, x = split_const_subgraphs(Net()), torch.ones(64)
    assert not torch.equal(folded(x), folded(x)), "two calls drew the same mask"


if __name__ == "__main__":
    test_reproducer()
