"""`split_module` loses an exported graph's calling convention, so inputs aren't flattened and results come back as a
flat tuple.
"""

import torch
from torch import nn
from torch.export import export
from torch.fx.passes.split_module import split_module


class Net(nn.Module):
    def forward(self, x):
        return {"y": x.sin()}


def test_reproducer():
    x = torch.ones(3)
    gm = export(Net(), (x,)).module()
    result = split_module(gm, gm, lambda node: 0)(x)
    assert isinstance(result, dict), type(result)


if __name__ == "__main__":
    test_reproducer()
