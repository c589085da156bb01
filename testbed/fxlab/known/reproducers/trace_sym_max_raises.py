"""Under `torch.jit.trace` a size is a tensor, which `torch.sym_max` and `torch.sym_min` refuse."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    def program(x):
        return x[: torch.sym_min(x.shape[0], 2)]

    program(torch.ones(3))
    trace(program, torch.ones(3))


if __name__ == "__main__":
    test_reproducer()
