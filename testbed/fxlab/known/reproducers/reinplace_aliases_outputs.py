"""`reinplace` turns a slice's update and its scatter into a write through a view, even if the graph returns both,
which then share memory.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def program(x):
    base = x.sin()
    row = base[0].exp()
    return base.select_scatter(row, 0, 0), row


def test_reproducer():
    x = torch.ones(2, 3)
    whole, row = reinplace(make_fx(program)(x), x)(x)
    assert whole.data_ptr() != row.data_ptr(), "the row is a view of the whole"


if __name__ == "__main__":
    test_reproducer()
