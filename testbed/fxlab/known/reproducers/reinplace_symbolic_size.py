"""`reinplace` takes the result of every ATen operator for a tensor, so it raises on `sym_size` in a symbolic graph."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def test_reproducer():
    x = torch.ones(2, 3)
    gm = make_fx(lambda t: t * t.shape[0], tracing_mode="symbolic")(x)
    try:
        reinplace(gm, x)
    except AttributeError as error:
        assert "has no attribute 'numel'" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
