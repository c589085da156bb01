"""An idle `dropout` returns its input, but its schema promises a fresh tensor, so `torch.jit.trace` drops a write
through it as dead, or lets two outputs share memory.
"""

import torch
import torch.nn.functional as F
from torch.jit._trace import trace


def program(x, y):
    F.dropout(x, 0.0).add_(1)
    return -y


def test_reproducer():
    traced, x = trace(program, (torch.zeros(1), torch.zeros(1)), check_trace=False), torch.zeros(1)
    traced(x, torch.zeros(1))
    assert x.item() == 1, x


if __name__ == "__main__":
    test_reproducer()
