"""The fake `roll` is an `index_select` and the real one a `cat`, which lay out a channels-last input differently."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x):
    return x.roll(1, 0)


def test_reproducer():
    args = (torch.ones(2, 4, 5, 3).permute(0, 3, 1, 2),)
    gm, mode = symbolic_trace(program), FakeTensorMode()
    fake = ShapeProp(gm, mode).propagate(*args)
    assert fake.stride() == program(*args).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
