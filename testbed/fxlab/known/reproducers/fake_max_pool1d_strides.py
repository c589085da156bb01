"""The fake `max_pool1d` goes through the 2-d pool, which keeps a transposed input's layout, where the CPU kernel's
result is contiguous.
"""

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x):
    return F.max_pool1d(x, 2)


def test_reproducer():
    x = torch.ones(2, 6, 3).transpose(1, 2)
    fake = ShapeProp(symbolic_trace(program), FakeTensorMode()).propagate(x)
    assert fake.stride() == program(x).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
