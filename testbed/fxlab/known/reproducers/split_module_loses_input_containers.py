"""`split_module` builds a new graph without the code that unpacks a list or a dict of inputs."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.split_module import split_module


def test_reproducer():
    xs = [torch.ones(3)]
    result = split_module(make_fx(lambda xs: xs[0].sin())(xs), torch.nn.Module(), lambda node: 0)
    try:
        result(xs)
    except RuntimeError as error:
        assert "found type 'list" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
