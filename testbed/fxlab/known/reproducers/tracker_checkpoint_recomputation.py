"""`ModuleTracker` charges a checkpoint's recomputation of one layer also to the sibling whose backward asked for it."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.module_tracker import ModuleTracker


def test_reproducer():
    net, charged = nn.Sequential(nn.Tanh(), nn.Sigmoid()), []
    with ModuleTracker() as tracker:
        net[0].register_forward_pre_hook(lambda *_: charged.append(set(tracker.parents)))
        checkpoint(net, torch.ones(3, requires_grad=True), use_reentrant=False).sum().backward()
    assert "Sequential.1" not in charged[-1], charged


if __name__ == "__main__":
    test_reproducer()
