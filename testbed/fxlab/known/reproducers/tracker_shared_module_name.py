"""`ModuleTracker` calls a shared module by its last name, where `named_modules` uses its first, even under its other
parent.
"""

from torch import nn
from torch.utils.module_tracker import ModuleTracker


class Net(nn.Module):
    def forward(self, tracker):
        return set(tracker.parents)


def test_reproducer():
    shared = Net()
    net, seen = nn.Sequential(nn.Sequential(shared), nn.Sequential(shared)), []
    net.forward = lambda tracker: seen.extend(net[0](tracker))
    with ModuleTracker() as tracker:
        net(tracker)
    assert "Sequential.0.0" in seen, seen


if __name__ == "__main__":
    test_reproducer()
