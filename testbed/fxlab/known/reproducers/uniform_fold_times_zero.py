"""`constant_fold_uniform_value` replaces `x * 0` with zeros, though NaN or infinity times zero is NaN."""

import torch
from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value
from torch.fx.experimental.proxy_tensor import make_fx


def test_reproducer():
    x = torch.tensor([torch.nan, 1.0])
    gm = make_fx(lambda t: (t * 0).cos(), tracing_mode="fake")(x)
    constant_fold_uniform_value(gm)
    gm.recompile()
    assert gm(x)[0].isnan(), gm(x)


if __name__ == "__main__":
    test_reproducer()
