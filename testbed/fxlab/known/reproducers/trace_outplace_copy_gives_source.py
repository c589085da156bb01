"""With `_force_outplace`, `copy_` becomes a view of its source, with the source's dtype and memory."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    x = torch.ones(2, dtype=torch.int64)
    result = trace(lambda x: (x / 2).copy_(x), (x,), _force_outplace=True, check_trace=False)(x)
    assert result.dtype == torch.float32, result.dtype


if __name__ == "__main__":
    test_reproducer()
