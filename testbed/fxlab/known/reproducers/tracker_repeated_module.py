"""`ModuleTracker` keeps a set and not a count, so leaving one call of a module in backward cancels entering another."""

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
        spy = Spy(tracker)
        spy(spy(torch.ones(3, requires_grad=True))).sum().backward()
    assert spy.charged == [{"Global", "Spy"}] * 2, spy.charged


if __name__ == "__main__":
    test_reproducer()
