"""`torch.jit.trace` fails an internal assertion on `x.view(dtype)`, since it records the dtype as a size."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    try:
        trace(lambda x: x.view(torch.int32), (torch.ones(3),))
    except RuntimeError as error:
        assert "INTERNAL ASSERT FAILED" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
