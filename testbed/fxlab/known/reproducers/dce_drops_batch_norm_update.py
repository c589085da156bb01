"""Batch norm's schema hides its write to the running statistics, so dead-code elimination drops one whose result is
unused.
"""

import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx


def program(x, mean, variance):
    F.batch_norm(x, mean, variance, training=True, momentum=1.0)
    return -x


def test_reproducer():
    x, mean = torch.full((2, 1), 4.0), torch.zeros(1)
    gm = make_fx(program)(x, torch.zeros(1), torch.ones(1))
    gm.graph.eliminate_dead_code()
    gm.recompile()
    gm(x, mean, torch.ones(1))
    assert mean.item() == 4, mean


if __name__ == "__main__":
    test_reproducer()
