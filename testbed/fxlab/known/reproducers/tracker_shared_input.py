"""`ModuleTracker` leaves a module in backward only when its input's gradient is complete, so it is charged for the
input's other users.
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
        self.left, self.right = Spy(tracker), Spy(tracker)

    def forward(self, x):
        return self.left(x) * self.right(x)


def test_reproducer():
    with ModuleTracker() as tracker:
        net = Net(tracker)
        net(torch.ones(3, requires_grad=True)).sum().backward()
    assert net.left.charged == [{"Global", "Net", "Net.left"}], net.left.charged


if __name__ == "__main__":
    test_reproducer()
