"""`torch.jit.trace` fails an internal assertion on `torch.full` with a bool, since no TorchScript overload takes
one.
"""

import torch
from torch.jit._trace import trace


def test_reproducer():
    try:
        trace(lambda x: x & torch.full(x.shape, False), (torch.ones(3, dtype=torch.bool),))
    except RuntimeError as error:
        assert "INTERNAL ASSERT FAILED" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
