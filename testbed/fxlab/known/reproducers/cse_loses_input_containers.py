"""`CSEPass` builds a new graph without the code that unpacks a list or a dict of inputs."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.dialect.common.cse_pass import CSEPass


def test_reproducer():
    xs = [torch.ones(3)]
    result = CSEPass()(make_fx(lambda xs: xs[0].sin() * xs[0].sin())(xs)).graph_module
    try:
        result(xs)
    except RuntimeError as error:
        assert "found type 'list" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
