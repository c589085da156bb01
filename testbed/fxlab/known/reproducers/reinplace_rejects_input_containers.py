"""`reinplace` makes fake tensors only of bare inputs, so it raises on a list or a dict of them."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.reinplace import reinplace


def test_reproducer():
    args = torch.ones(3), [torch.ones(3)]
    # The defect is itself an AssertionError: "Please convert all Tensors to FakeTensors first".
    reinplace(make_fx(lambda x, ys: x * ys[0])(*args), *args)


if __name__ == "__main__":
    test_reproducer()
