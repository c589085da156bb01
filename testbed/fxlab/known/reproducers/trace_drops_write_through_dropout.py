"""An idle `dropout` returns its input, but its schema promises a fresh tensor, so `torch.jit.trace` drops a write
through it as dead.
"""

import torch
import torch.nn.functional as F
from torch.jit._trace import trace


def program(x):
    F.dropout(x, 0.0).add_(1)
    return x


def test_reproducer():
    result = trace(program, (torch.zeros(1),), check_trace=False)(torch.zeros(1))
    assert result.item() == 1, result


if __name__ == "__main__":
    test_reproducer()
