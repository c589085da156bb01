"""`fuse` removes a batch norm together with its hooks, and runs the layer's own hooks after the normalisation."""

import torch
from torch import nn
from torch.fx.experimental.optimization import fuse


def test_reproducer():
    net, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval(), torch.ones(1, 2)
    net[1].register_forward_hook(lambda module, args, output: output + 1)
    torch.testing.assert_close(fuse(net)(x), net(x))


if __name__ == "__main__":
    test_reproducer()
