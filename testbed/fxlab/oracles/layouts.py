"""Whether the nodes that a pass made record their strides and their aliasing truly. Later passes go by those."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from fxlab.oracles.mismatch import Mismatch, Symptom, rerun


def notes_on(graph: Any) -> dict[Any, Any]:
    return {node: (node.target, id(node.meta.get("val"))) for node in graph.graph.nodes}


def misdescribed(graph: Any, before: dict[Any, Any]) -> str | None:
    """Holds each new or edited node's `val` against what its operator makes of its operands' own."""
    for node, call in notes_on(graph).items():
        recorded, operands = node.meta.get("val"), [each.meta.get("val") for each in node.all_input_nodes]
        is_plain = isinstance(node.target, torch._ops.OpOverload) and not node.target._schema.is_mutable
        tensors = [x for x in (recorded, *operands) if isinstance(x, torch._subclasses.FakeTensor)]
        is_static = all(type(size) is int for x in tensors for size in x.shape)
        if before.get(node) == call or not (is_plain and is_static and len(tensors) == len(operands) + 1):
            continue
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
        with suppress(Exception), recorded.fake_mode, torch.no_grad():
            true = node.target(*args, **kwargs)
            if true.shape != recorded.shape or not true.numel():
                continue
            if any(size > 1 and a != b for size, a, b in zip(true.shape, recorded.stride(), true.stride())):
                return f"{node.name} records the strides {recorded.stride()}, but has {true.stride()}"
            is_alias = torch._C._is_alias_of  # type: ignore[attr-defined]
            shared = [x for x in operands if is_alias(true, x) and not is_alias(recorded, x)]
            if shared and node.target.is_view:
                return f"{node.name} is a view of its operand, but records a tensor with memory of its own"
    return None


def check(rewrite: Any) -> Iterator[Mismatch]:
    before = {row.node: (row.target, row.meta.get("val", id(None))) for row in rewrite.changes[0].before.rows}
    if hasattr(rewrite.target, "graph") and (problem := misdescribed(rewrite.target, before)):
        in_script = rerun(misdescribed, "gm", "before", before="before = notes_on(gm)", uses=(notes_on,))
        origin = "stale strides" if "strides" in problem else "stale aliasing"
        yield Mismatch("next-stage", Symptom.STALE_META, problem, in_script, origin=origin)
