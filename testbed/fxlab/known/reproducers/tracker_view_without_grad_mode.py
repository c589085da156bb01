"""Under `no_grad`, `ModuleTracker` fails an internal assertion on a view of a parameter, which requires a gradient
but has no `grad_fn`.
"""

import torch
from torch import nn
from torch.utils.module_tracker import ModuleTracker


def test_reproducer():
    table = nn.Parameter(torch.ones(2, 3))
    with torch.no_grad(), ModuleTracker():
        # The defect is itself an AssertionError: "Expected gradient function to be set".
        nn.Tanh()(table[0])


if __name__ == "__main__":
    test_reproducer()
