"""The fake `logsigmoid` keeps a permuted input's strides, where the CPU kernel gives a contiguous result."""

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x):
    return F.logsigmoid(x)


def test_reproducer():
    args = (torch.ones(4, 3).t(),)
    gm, mode = symbolic_trace(program), FakeTensorMode()
    fake = ShapeProp(gm, mode).propagate(*args)
    assert fake.stride() == program(*args).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
