"""`constant_fold_uniform_value` replaces `x * ones` and `x + zeros` with `x` itself, so the graph returns its input
where eager makes a fresh tensor.
"""

import torch
from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value
from torch.fx.experimental.proxy_tensor import make_fx


def test_reproducer():
    x = torch.ones(3)
    gm = make_fx(lambda t: t + torch.full((3,), 0.0), tracing_mode="fake")(x)
    constant_fold_uniform_value(gm)
    gm.recompile()
    assert gm(x) is not x, gm.code


if __name__ == "__main__":
    test_reproducer()
