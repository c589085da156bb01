"""Telling whether, and where, a pass changed a graph."""

from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import fx


class Fingerprint(NamedTuple):
    code: tuple[Any, ...]  # nodes, without their names, then submodules
    weights: tuple[Any, ...]
    meta: tuple[Any, ...]
    calls: Counter[tuple[str, str]]  # (operator, arguments by name)


def target_name(gm: fx.GraphModule, node: fx.Node) -> str:
    """What the node calls, with its overload if it has one: `add.Tensor`."""
    if node.op == "call_module":
        try:
            return type(gm.get_submodule(str(node.target))).__name__
        except AttributeError:
            return str(node.target)
    return str(getattr(node.target, "__name__", node.target)) if node.op.startswith("call") else node.op


def operator_name(gm: fx.GraphModule, node: fx.Node) -> str:
    return target_name(gm, node).partition(".")[0]


def _contents(value: torch.Tensor) -> Any:
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.is_quantized or value.layout != torch.strided:
        return id(value)
    return value.dtype, value.shape, value.stride(), repr(value.detach().flatten()[:64].tolist())


def fingerprint(gm: fx.GraphModule) -> Fingerprint:
    code: list[Any] = []
    meta: list[Any] = []
    calls: Counter[tuple[str, str]] = Counter()
    for path, module in gm.named_modules():
        if not isinstance(module, fx.GraphModule):
            code.append((path, type(module).__name__, module.extra_repr()))
            continue
        position = {node: index for index, node in enumerate(module.graph.nodes)}
        for node in position:
            arguments = (node.args, node.kwargs)
            code.append((node.op, str(node.target), repr(fx.node.map_arg(arguments, lambda n: f"%{position.get(n)}"))))  # noqa: B023
            meta.append([(key, id(value)) for key, value in node.meta.items()])
            if node.op.startswith("call"):
                calls[operator_name(module, node), f"{node.name}{node.target}"] += 1
    weights = tuple((name, _contents(value)) for name, value in (*gm.named_parameters(), *gm.named_buffers()))
    return Fingerprint(tuple(code), weights, tuple(meta), calls)


def rewritten(before: Fingerprint, after: Fingerprint) -> tuple[str, ...]:
    """The operators of the nodes that are gone."""
    return tuple(sorted({name for name, _ in before.calls - after.calls}))
