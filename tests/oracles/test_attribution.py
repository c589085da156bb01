"""The attribution oracle's own idea of who owns an operator."""

import torch
from torch import nn

from fxlab.oracles.attribution import misattributed
from fxlab.tracing import ModuleTracker


class Overwrite(nn.Module):
    def forward(self, target, source):
        target.copy_(source)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.overwrite, self.last = Overwrite(), nn.Identity()

    def forward(self, target, source):
        row = target[:1]
        self.overwrite(row, source)
        return self.last(row)


def test_a_node_from_an_interrupted_call_belongs_to_the_module_that_made_it():
    args = torch.zeros(2, 3), torch.ones(1, 3, requires_grad=True)
    mistakes, nested = misattributed(ModuleTracker, Net(), args, {}, "after an exception")
    assert not mistakes
    assert nested


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


class Custom(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return Doubling.apply(self.inner(Doubling.apply(x)))


def test_a_custom_functions_node_belongs_to_the_module_that_applied_it():
    net = nn.Sequential(Custom(nn.Tanh()), nn.Sigmoid())
    assert not misattributed(ModuleTracker, net, (torch.ones(2, requires_grad=True),), {})[0]
