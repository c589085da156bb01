"""`torch.jit.trace` gives a shared layer its last name in every scope, even under its other parent."""

import torch
from torch import nn
from torch.jit._trace import trace


def test_reproducer():
    shared = nn.Tanh()
    net = nn.Sequential(nn.Sequential(shared), nn.Sequential(shared))
    graph = trace(net, (torch.ones(3),)).inlined_graph
    scope = graph.findAllNodes("aten::tanh")[0].scopeName()
    assert scope == "__module.0/__module.0.0", scope


if __name__ == "__main__":
    test_reproducer()
