"""The fake 3-d replication pad gives a contiguous result for a channels-last input, whose layout the CPU kernel
keeps.
"""

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import symbolic_trace
from torch.fx.passes.shape_prop import ShapeProp


def program(x):
    return F.pad(x, [1] * 6, "replicate")


def test_reproducer():
    x = torch.ones(2, 3, 2, 2, 2).contiguous(memory_format=torch.channels_last_3d)
    fake = ShapeProp(symbolic_trace(program), FakeTensorMode()).propagate(x)
    assert fake.stride() == program(x).stride(), fake.stride()


if __name__ == "__main__":
    test_reproducer()
