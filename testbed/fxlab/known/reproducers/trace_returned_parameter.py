"""`torch.jit.trace` fails an internal assertion when `forward` returns a parameter or buffer and nothing else."""

import torch
from torch import nn
from torch.jit._trace import trace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.zeros(3))

    def forward(self):
        return self.table


def test_reproducer():
    try:
        trace(Net(), ())
    except RuntimeError as error:
        assert "INTERNAL ASSERT FAILED" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
