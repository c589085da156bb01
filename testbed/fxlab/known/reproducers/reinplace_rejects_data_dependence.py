"""`reinplace` runs the graph under a fake mode without a `ShapeEnv`, so it raises on `item` and `nonzero`."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def test_reproducer():
    x = torch.ones(3)
    try:
        reinplace(make_fx(lambda t: t.nonzero())(x), x)
    except RuntimeError as error:
        assert "aten.nonzero" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
