"""`fuse` raises on a batch norm that trains in a module that doesn't, where it could leave that pair alone."""

import torch
from torch import nn
from torch.fx.experimental.optimization import fuse


def test_reproducer():
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval()
    net[1].train()
    # The defect is itself an AssertionError: "Fusion only for eval!".
    fuse(net)(torch.ones(2, 2))


if __name__ == "__main__":
    test_reproducer()
