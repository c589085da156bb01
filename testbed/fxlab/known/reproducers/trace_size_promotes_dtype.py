"""`torch.jit.trace` makes a size an int64 tensor, so arithmetic with it promotes a narrower 0-d integer tensor."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    args = torch.tensor(5, dtype=torch.int32), torch.ones(2)
    result = trace(lambda count, x: count + x.shape[0], args, check_trace=False)(*args)
    assert result.dtype == torch.int32, result.dtype


if __name__ == "__main__":
    test_reproducer()
