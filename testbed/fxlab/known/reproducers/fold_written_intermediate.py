"""`constant_fold` stores an intermediate that the graph later writes in place, so the writes pile up from call to
call.
"""

import torch
from torch import nn
from torch._inductor.constant_folding import constant_fold
from torch.fx import symbolic_trace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.start = nn.Parameter(torch.zeros(2))

    def forward(self, x):
        return self.start.exp().mul_(x).clone()


def test_reproducer():
    gm, x = symbolic_trace(Net()), torch.full((2,), 3.0)
    with torch.no_grad():
        constant_fold(gm)
    seen = [gm(x)[0].item() for _ in range(2)]
    assert seen == [3, 3], seen


if __name__ == "__main__":
    test_reproducer()
