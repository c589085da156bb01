"""An idle `dropout` returns its input in eager and a copy under AOTAutograd, so the result no longer shares its
memory.
"""

import torch
import torch.nn.functional as F


def test_reproducer():
    x = torch.ones(3)
    result = torch.compile(lambda t: F.dropout(t, 0.0), backend="aot_eager")(x)
    assert result.data_ptr() == x.data_ptr(), "the result is a copy"


if __name__ == "__main__":
    test_reproducer()
