"""`insert_deferred_runtime_asserts` leaves a `torch._check` on input sizes to the guards, which a bare graph doesn't
have.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts


def program(x):
    torch._check(x.shape[0] <= 4)
    return x.sin()


def test_reproducer():
    gm = make_fx(program, tracing_mode="symbolic")(torch.zeros(3))
    insert_deferred_runtime_asserts(gm, gm.shape_env, "program")
    gm.recompile()
    try:
        gm(torch.zeros(5))
    except RuntimeError:
        return
    raise AssertionError("the graph accepts 5 elements")


if __name__ == "__main__":
    test_reproducer()
