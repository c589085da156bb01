"""With `_force_outplace`, a write to an input or a buffer never reaches it."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    traced = trace(lambda x: x.add_(1).neg(), (torch.ones(1),), _force_outplace=True, check_trace=False)
    traced(x := torch.ones(1))
    assert x.item() == 2, x


if __name__ == "__main__":
    test_reproducer()
