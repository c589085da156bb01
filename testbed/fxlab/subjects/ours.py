"""Our five systems as subjects. Reproducers embed these adapters."""

from typing import Any

import torch


def fold(gm: torch.fx.GraphModule) -> None:
    from fxlab.passes import fold_constants

    fold_constants(gm)


def shapes(gm: torch.fx.GraphModule, inputs: Any, mode: Any) -> None:
    from fxlab.passes import propagate_shapes

    propagate_shapes(gm, tuple(inputs), mode=mode)


def asserts(gm: torch.fx.GraphModule) -> None:
    """Takes out the asserts that a capture has put in, and inserts its own."""
    from fxlab.passes import insert_runtime_asserts

    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
        gm.graph.erase_node(node)
    insert_runtime_asserts(gm, getattr(gm, "shape_env", None))
    again = insert_runtime_asserts(gm, getattr(gm, "shape_env", None))
    assert not again, f"a second run adds {again.added}"
