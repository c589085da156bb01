"""A checkpoint's recomputation ends with an exception inside a module, which `ModuleTracker` then charges for its
siblings' backward.
"""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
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
        self.pair = nn.Sequential(Spy(tracker), nn.Linear(3, 3))

    def forward(self, x):
        return checkpoint(lambda t: self.pair(t) * 2, x, use_reentrant=False)


def test_reproducer():
    with ModuleTracker() as tracker:
        net = Net(tracker)
        net(torch.ones(3, requires_grad=True)).sum().backward()
    assert "Net.pair.1" not in net.pair[0].charged[0], net.pair[0].charged


if __name__ == "__main__":
    test_reproducer()
