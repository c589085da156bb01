"""`ShapeProp` with a fake mode makes fakes of top-level inputs only, so in-place arithmetic with a number writes the
caller's tensor inside a list or a dict.
"""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def test_reproducer():
    x = torch.ones(3)
    gm = symbolic_trace(lambda held: held["x"].div_(2))
    ShapeProp(gm, FakeTensorMode(allow_non_fake_inputs=True)).propagate({"x": x})
    assert x.tolist() == [1, 1, 1], x


if __name__ == "__main__":
    test_reproducer()
