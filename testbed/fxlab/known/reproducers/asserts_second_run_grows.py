"""A second run of `insert_deferred_runtime_asserts` doesn't recognise its own `!=` assert, and adds nodes again."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts


def program(counts):
    torch._check(counts[0].item() != 7)
    return counts * 2


def test_reproducer():
    gm = make_fx(program, tracing_mode="symbolic")(torch.tensor([3, 3]))
    insert_deferred_runtime_asserts(gm, gm.shape_env, "program")
    once = len(gm.graph.nodes)
    insert_deferred_runtime_asserts(gm, gm.shape_env, "program")
    assert len(gm.graph.nodes) == once, gm.graph


if __name__ == "__main__":
    test_reproducer()
