"""`ModuleTracker` leaves a module in backward as soon as a leaf input has its gradient, before the work for the
module's weights.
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


class Net(nn.Module):
    def __init__(self, tracker):
        super().__init__()
        self.spy = Spy(tracker)
        self.weight = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.spy(self.weight)


def test_reproducer():
    with ModuleTracker() as tracker:
        net = Net(tracker)
        net(torch.ones(3, requires_grad=True)).sum().backward()
    assert "Net" in net.spy.charged[0], net.spy.charged


if __name__ == "__main__":
    test_reproducer()
