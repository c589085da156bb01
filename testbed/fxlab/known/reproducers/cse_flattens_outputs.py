"""`CSEPass` builds a new graph without an exported graph's calling convention, so results come back as a flat tuple."""

import torch
from torch import nn
from torch.export import export
from torch.fx.passes.dialect.common.cse_pass import CSEPass, get_CSE_banned_ops


class Net(nn.Module):
    def forward(self, x):
        return x.sin() * x.sin()


def test_reproducer():
    x = torch.ones(3)
    result = CSEPass(get_CSE_banned_ops())(export(Net(), (x,)).module()).graph_module(x)
    assert isinstance(result, torch.Tensor), type(result)


if __name__ == "__main__":
    test_reproducer()
