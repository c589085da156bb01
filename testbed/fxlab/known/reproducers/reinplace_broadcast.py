"""`reinplace` compares element counts and not shapes, so it writes in place to an operand that the result
broadcasts.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def test_reproducer():
    args = torch.ones(2), torch.ones(1, 1, 2)
    gm = reinplace(make_fx(lambda a, b: a.sin() * b)(*args), *args)
    try:
        gm(*args)
    except RuntimeError as error:
        assert "doesn't match the broadcast shape" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
