"""`reinplace` deletes a scatter into the slice that it has just written in place, without checking that the
scatter's source is that slice.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def program(x, y):
    base = x.neg()
    other = base[:1].exp()
    return base.slice_scatter(y, 0, 0, 1), other


def test_reproducer():
    args = torch.ones(2), torch.full((1,), 7.0)
    result = reinplace(make_fx(program)(*args), *args)(*args)[0]
    assert result.tolist() == [7, -1], result


if __name__ == "__main__":
    test_reproducer()
