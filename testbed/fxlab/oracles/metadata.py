"""Whether what a shape propagator recorded is what a real run gives."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.capture.admission import evaluate
from fxlab.capture.fingerprint import target_name
from fxlab.oracles.health import each_value
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.observation import flatten


def _recorded(node: fx.Node, path: str) -> TensorMetadata | None:
    try:
        meta = eval(f"meta{path}", {"meta": node.meta["tensor_meta"]})
    except (KeyError, IndexError, TypeError):
        return None
    return meta if isinstance(meta, TensorMetadata) else None


def _differences(
    meta: TensorMetadata, real: torch.Tensor, bindings: Mapping[Any, Any]
) -> Iterator[tuple[str, Any, Any]]:
    """(field, recorded, real) triples. A size that depends on data stands for any."""
    shape, stride = ([evaluate(size, bindings) for size in sizes] for sizes in (meta.shape, meta.stride))
    if len(shape) != real.dim() or any(size not in (None, true) for size, true in zip(shape, real.shape)):
        yield "shape", shape, list(real.shape)
    for name in ("dtype", "requires_grad", "is_quantized"):
        if getattr(meta, name) != getattr(real, name):
            yield name, getattr(meta, name), getattr(real, name)
    strides = zip(real.shape, stride, real.stride())
    if real.numel() and any(size > 1 and recorded not in (None, true) for size, recorded, true in strides):
        yield "stride", stride, list(real.stride())
    if meta.memory_format is not None and not real.is_contiguous(memory_format=meta.memory_format):
        yield "memory_format", meta.memory_format, "another"


def wrong_metadata(gm: fx.GraphModule, inputs: Sequence[Any], bindings: Mapping[Any, Any]) -> Mismatch | None:
    """The first node whose `tensor_meta` or `type` is missing or false. `bindings` gives the symbols' values."""
    found: list[Mismatch] = []

    def visit(node: fx.Node, value: Any) -> None:
        if found or node.op == "output":
            return
        for path, real in flatten(value):
            if not isinstance(real, torch.Tensor):
                continue
            meta, name = _recorded(node, path), target_name(gm, node)
            problems: list[tuple[str, Any, Any]]
            problems = list(_differences(meta, real, bindings)) if meta else [("tensor_meta", None, "a tensor")]
            if not path and not issubclass(node.meta.get("type", object), torch.Tensor):
                problems.append(("type", node.meta.get("type"), type(real)))
            for field, recorded, true in problems[:1]:
                message = f"{node.name}{path} ({name}) has {field} {recorded} on record, but a real run gives {true}"
                check = f"check_metadata(gm, inputs, {node.name!r}, {field!r}, lambda value: value{path})"
                found.append(Mismatch("metadata", message, check, origin=f"{field} of {name}"))

    each_value(gm, inputs, visit)
    return found[0] if found else None
