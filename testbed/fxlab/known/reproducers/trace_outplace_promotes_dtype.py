"""With `_force_outplace`, an in-place operator's result takes the promoted dtype and not its target's."""

import torch
from torch.jit._trace import trace


def program(x, y):
    return x.neg().mul_(y)


def test_reproducer():
    args = torch.ones(3, dtype=torch.float16), torch.ones(3)
    result = trace(program, args, _force_outplace=True)(*args)
    assert result.dtype == torch.float16, result.dtype


if __name__ == "__main__":
    test_reproducer()
