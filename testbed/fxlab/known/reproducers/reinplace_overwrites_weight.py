"""`reinplace` protects only placeholders, so it writes in place to a 0-d buffer, which its fake mode lets through."""

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Buffer(torch.tensor(1.0))

    def forward(self, x):
        return x + self.scale * 2


def test_reproducer():
    net, x = Net(), torch.ones(3)
    reinplace(make_fx(net)(x), x)(x)
    assert net.scale.item() == 1, net.scale


if __name__ == "__main__":
    test_reproducer()
