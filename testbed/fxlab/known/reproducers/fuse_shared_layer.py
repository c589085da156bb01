"""`fuse` replaces a layer that is called twice, so the call without a batch norm is normalised too."""

import torch
from torch import nn
from torch.fx.experimental.optimization import fuse


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.Linear(2, 2), nn.BatchNorm1d(2, eps=3.0)

    def forward(self, x):
        return self.layer(self.norm(self.layer(x)))


def test_reproducer():
    net, x = Net().eval(), torch.ones(1, 2)
    torch.testing.assert_close(fuse(net)(x), net(x))


if __name__ == "__main__":
    test_reproducer()
