"""The fake `max_unpool2d` gives a contiguous result, where the CPU kernel keeps a channels-last input's layout."""

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x, indices):
    return F.max_unpool2d(x, indices, 2)


def test_reproducer():
    args = torch.ones(1, 2, 2, 2).permute(0, 3, 1, 2), torch.zeros(1, 2, 2, 2, dtype=torch.int64)
    fake = ShapeProp(symbolic_trace(program), FakeTensorMode()).propagate(*args)
    assert fake.stride() == program(*args).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
