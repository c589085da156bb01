"""The fake `index_fill` loses the order of a permuted input that has gaps or overlaps, which the real kernel keeps."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x, index):
    return x.index_fill(0, index, 2)


def test_reproducer():
    args = torch.ones(4, 3, 2)[..., 0].t(), torch.tensor([0])
    gm, mode = symbolic_trace(program), FakeTensorMode()
    fake = ShapeProp(gm, mode).propagate(*args)
    assert fake.stride() == program(*args).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
