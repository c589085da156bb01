"""Inside `ModuleTracker`, `autograd.grad` with respect to a module's leaf input raises."""

import torch
from torch import nn
from torch.utils.module_tracker import ModuleTracker


def test_reproducer():
    x = torch.ones(3, requires_grad=True)
    try:
        with ModuleTracker():
            torch.autograd.grad(nn.Tanh()(x).sum(), x)
    except RuntimeError as error:
        assert "leaf node" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
