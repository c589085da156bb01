"""`reinplace` runs the graph under a fake mode that refuses real tensors, so it raises on any graph that reads a
weight.
"""

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def test_reproducer():
    x = torch.ones(1, 2)
    gm = make_fx(nn.Linear(2, 2))(x)
    # The defect is itself an AssertionError: "Please convert all Tensors to FakeTensors first".
    reinplace(gm, x)


if __name__ == "__main__":
    test_reproducer()
