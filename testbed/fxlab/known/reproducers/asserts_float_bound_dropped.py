"""`insert_deferred_runtime_asserts` leaves `<=` and `>=` on a float from `item()` to a range assert that it never
inserts.
"""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts


def program(x):
    torch._check(x[0].item() <= 1.0)
    return x.sin()


def test_reproducer():
    gm = make_fx(program, tracing_mode="symbolic")(torch.zeros(2))
    insert_deferred_runtime_asserts(gm, gm.shape_env, "program")
    gm.recompile()
    try:
        gm(torch.full((2,), 4.0))
    except RuntimeError:
        return
    raise AssertionError("the graph accepts 4.0")


if __name__ == "__main__":
    test_reproducer()
