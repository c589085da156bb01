"""Inductor's `constant_fold` deletes an attribute when one `get_attr` of it falls unused, though another still reads
it.
"""

import torch
from torch import nn
from torch._inductor.constant_folding import constant_fold
from torch.fx.experimental.proxy_tensor import make_fx


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return x * self.scale + self.scale.exp()


def test_reproducer():
    gm = make_fx(Net())(torch.ones(3))
    try:
        constant_fold(gm)
    except RuntimeError as error:
        assert "references nonexistent attribute" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
