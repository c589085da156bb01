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
