"""`torch.jit.trace` refuses an input that is None or a number."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    try:
        trace(lambda x, shift: x if shift is None else x + shift, (torch.ones(3), None))
    except RuntimeError as error:
        assert "cannot be traced" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
