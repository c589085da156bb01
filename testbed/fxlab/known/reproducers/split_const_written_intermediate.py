"""`split_const_subgraphs` stores an intermediate that the graph later writes in place, so the writes pile up from
call to call.
"""

import torch
from torch import nn
from torch.fx.experimental.const_fold import split_const_subgraphs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.zeros(2))

    def forward(self, x):
        return self.start.exp().mul_(x).clone()


def test_reproducer():
    folded, x = split_const_subgraphs(Net()), torch.full((2,), 3.0)
    with torch.no_grad():
        seen = [folded(x)[0].item() for _ in range(2)]
    assert seen == [3, 3], seen


if __name__ == "__main__":
    test_reproducer()
