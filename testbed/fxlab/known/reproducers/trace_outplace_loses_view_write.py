"""With `_force_outplace`, a write through a view never reaches the base."""

import torch
from torch.jit._trace import trace


def program(x):
    y = x.neg()
    y[:1].mul_(5)
    return y


def test_reproducer():
    result = trace(program, (torch.ones(2),), _force_outplace=True, check_trace=False)(torch.ones(2))
    assert result.tolist() == [-5, -1], result


if __name__ == "__main__":
    test_reproducer()
