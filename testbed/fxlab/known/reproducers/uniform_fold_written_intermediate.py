"""`constant_fold_uniform_value` goes on taking a `full` tensor for uniform after the graph has written to it."""

import torch
from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value
from torch.fx.experimental.proxy_tensor import make_fx


def program(x):
    y = torch.full((2,), 1.0)
    y[0] = x[0]
    return y * 2


def test_reproducer():
    x = torch.zeros(2)
    gm = make_fx(program, tracing_mode="fake")(x)
    constant_fold_uniform_value(gm)
    gm.recompile()
    assert gm(x).tolist() == [0, 2], gm(x)


if __name__ == "__main__":
    test_reproducer()
