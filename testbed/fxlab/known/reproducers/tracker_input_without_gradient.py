"""`ModuleTracker` leaves a module in backward through a hook on its inputs, so it never leaves one whose inputs need
no gradient.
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
        self.spy, self.embed = Spy(tracker), nn.Embedding(2, 3)

    def forward(self, x, index):
        return self.spy(x) * self.embed(index)


def test_reproducer():
    with ModuleTracker() as tracker:
        net = Net(tracker)
        net(torch.ones(3, requires_grad=True), torch.tensor(0)).sum().backward()
    assert "Net.embed" not in net.spy.charged[0], net.spy.charged


if __name__ == "__main__":
    test_reproducer()
