"""`reinplace` gives a result its operand's strides, on which a later `view` raises."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def test_reproducer():
    x = torch.ones(2, 3)
    gm = reinplace(make_fx(lambda t: t.sin().t().cumsum(0).view(6))(x), x)
    try:
        gm(x)
    except RuntimeError as error:
        assert "view size is not compatible" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
