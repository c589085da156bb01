"""`fuse` takes a `Linear`'s features for the channels of the `BatchNorm1d` after it, which on 3-d input normalises
another dimension.
"""

import torch
from torch import nn
from torch.fx.experimental.optimization import fuse


def test_reproducer():
    net, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval(), torch.ones(1, 2, 2)
    net[1].running_mean[0] = 10
    torch.testing.assert_close(fuse(net)(x), net(x))


if __name__ == "__main__":
    test_reproducer()
