"""`reinplace` checks that an operand isn't passed twice, but not that another operand is a view of it, so the write
overlaps a read.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def program(x):
    y = x.sin()
    return y + y.t()


def test_reproducer():
    x = torch.ones(3, 3)
    gm = reinplace(make_fx(program)(x), x)
    try:
        gm(x)
    except RuntimeError as error:
        assert "single memory location" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
