"""`ModuleTracker` never leaves a module in backward if it wrote to an input that is a view: the write cuts the node
that has the hook out of the graph.
"""

import torch
from torch import nn
from torch.utils.module_tracker import ModuleTracker


class Net(nn.Module):
    def forward(self, x):
        return x.mul_(2).sin()


def test_reproducer():
    with ModuleTracker() as tracker:
        hidden, charged = torch.ones(3, requires_grad=True).neg(), set()
        hidden.grad_fn.register_hook(lambda *_: charged.update(tracker.parents))
        Net()(hidden.view(1, 3)).sum().backward()
    assert "Net" not in charged, charged


if __name__ == "__main__":
    test_reproducer()
