"""`run_decompositions` fails an internal assertion on rebinding a data-dependent size when one constant mask indexes
two inputs.
"""

import torch
from torch import nn
from torch.export import export


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mask = torch.tensor([False, True, True, True])

    def forward(self, a, b):
        return a[:, self.mask].sin(), b[:, self.mask].cos()


def test_reproducer():
    exported = export(Net(), (torch.ones(3, 4), torch.ones(3, 4)))
    # The defect is itself an AssertionError, such as "u2 -> u0".
    exported.run_decompositions()


if __name__ == "__main__":
    test_reproducer()
