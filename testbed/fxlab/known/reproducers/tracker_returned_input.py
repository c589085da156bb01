"""When a module returns its input, `ModuleTracker` leaves it in backward before entering it, and charges it for all
that follows.
"""

import torch
from torch import nn
from torch.utils.module_tracker import ModuleTracker


class Spy(nn.Module):
    """Notes which modules the tracker charges for the backward of its one operator."""

    def __init__(self, tracker):
        super().__init__()
        self.tracker, self.charged = tracker, []

    def forward(self, x):
        y = x.sin()
        y.grad_fn.register_hook(lambda *_: self.charged.append(set(self.tracker.parents)))
        return y


def test_reproducer():
    with ModuleTracker() as tracker:
        net = nn.Sequential(Spy(tracker), nn.Identity())
        net(torch.ones(3, requires_grad=True)).sum().backward()
    assert "Sequential.1" not in net[0].charged[0], net[0].charged


if __name__ == "__main__":
    test_reproducer()
