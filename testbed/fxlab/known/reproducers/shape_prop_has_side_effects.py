"""`ShapeProp` without a fake mode runs the graph on the caller's tensors, so it writes inputs and buffers and draws
random numbers.
"""

import torch
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def test_reproducer():
    x = torch.ones(3)
    ShapeProp(symbolic_trace(lambda t: t.neg_())).propagate(x)
    assert x.tolist() == [1, 1, 1], x


if __name__ == "__main__":
    test_reproducer()
