"""`ModuleTracker` enters a module in backward only once all its outputs have gradients, so work done before that is
charged to nobody.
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

    def forward(self, x):
        hidden = x.cos()
        return hidden, self.spy(hidden)


def test_reproducer():
    with ModuleTracker() as tracker:
        net = Net(tracker)
        sum(net(torch.ones(3, requires_grad=True))).sum().backward()
    assert "Net" in net.spy.charged[0], net.spy.charged


if __name__ == "__main__":
    test_reproducer()
