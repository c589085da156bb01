"""`insert_deferred_runtime_asserts` raises while lowering a condition with true division of integers."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts


def program(counts):
    torch._check(counts[0].item() / 4 < 2.5)
    return counts * 2


def test_reproducer():
    gm = make_fx(program, tracing_mode="symbolic")(torch.tensor([3, 3]))
    try:
        insert_deferred_runtime_asserts(gm, gm.shape_env, "program")
    except torch.fx.proxy.TraceError as error:
        assert "control flow" not in str(error), error
        raise


if __name__ == "__main__":
    test_reproducer()
