"""The fake kernel of `_weight_norm_interface` gives a float16 norm, where the real one gives float32."""

import torch
from torch._subclasses import FakeTensorMode


def dtype_of_norm():
    v, g = torch.ones(3, 2, dtype=torch.float16), torch.ones(3, 1, dtype=torch.float16)
    return torch.ops.aten._weight_norm_interface(v, g)[1].dtype


def test_reproducer():
    with FakeTensorMode():
        fake = dtype_of_norm()
    assert fake == dtype_of_norm(), fake


if __name__ == "__main__":
    test_reproducer()
