"""`ModuleTracker` enters a module in backward through a hook on its outputs, so it misses one whose effect is an in-
place write.
"""

import torch
from torch import nn
from torch.utils.module_tracker import ModuleTracker


class Net(nn.Module):
    def forward(self, x):
        x.mul_(2)


def test_reproducer():
    with ModuleTracker() as tracker:
        hidden, charged = torch.ones(3, requires_grad=True).neg(), set()
        Net()(hidden)
        hidden.grad_fn.register_hook(lambda *_: charged.update(tracker.parents))
        hidden.sum().backward()
    assert "Net" in charged, charged


if __name__ == "__main__":
    test_reproducer()
