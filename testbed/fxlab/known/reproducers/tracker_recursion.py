"""`ModuleTracker` leaves a module that calls itself as soon as the inner call returns."""

from torch import nn
from torch.utils.module_tracker import ModuleTracker


class Net(nn.Module):
    def forward(self, tracker, depth):
        if depth:
            self(tracker, depth - 1)
        return set(tracker.parents)


def test_reproducer():
    with ModuleTracker() as tracker:
        parents = Net()(tracker, 1)
    assert "Net" in parents, parents


if __name__ == "__main__":
    test_reproducer()
