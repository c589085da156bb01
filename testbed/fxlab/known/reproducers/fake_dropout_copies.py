"""Outside training the real `dropout` returns its input and the fake one a copy, so strides differ on an input with
gaps.
"""

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x):
    return F.dropout(x, training=False)


def test_reproducer():
    args = (torch.ones(3, 8)[:, ::2],)
    gm, mode = symbolic_trace(program), FakeTensorMode()
    fake = ShapeProp(gm, mode).propagate(*args)
    assert fake.stride() == program(*args).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
