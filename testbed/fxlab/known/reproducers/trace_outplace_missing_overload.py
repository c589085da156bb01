"""With `_force_outplace`, `normal_`, and `fill_` with a tensor, become overloads that don't exist."""

import torch
from torch.jit._trace import trace


def test_reproducer():
    try:
        trace(lambda x, value: x.neg().fill_(value), (torch.ones(3), torch.tensor(2.0)), _force_outplace=True)
    except RuntimeError as error:
        assert "aten::full_like" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
