"""Fake binary operators that are decomposed, such as `copysign`, `xlogy` and `floor_divide`, take their layout from
another operand than the real ones do.
"""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x, y):
    return torch.copysign(x, y)


def test_reproducer():
    args = torch.ones(4, 3).t(), torch.ones(3, 4)
    gm, mode = symbolic_trace(program), FakeTensorMode()
    fake = ShapeProp(gm, mode).propagate(*args)
    assert fake.stride() == program(*args).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
