"""`constant_fold_uniform_value` sizes its new `full` with the first node that has each symbol, even one that comes
later in the graph.
"""

import torch
from torch._inductor.fx_passes.joint_graph import constant_fold_uniform_value
from torch.fx.experimental.proxy_tensor import make_fx


def program(x):
    return x * 0, torch.ones(x.shape[0])


def test_reproducer():
    gm = make_fx(program, tracing_mode="symbolic")(torch.ones(3, dtype=torch.int64))
    constant_fold_uniform_value(gm)
    try:
        gm.graph.lint()
    except RuntimeError as error:
        assert "used before it has been defined" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
