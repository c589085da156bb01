"""The nodes that run child graphs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

# Each may run a child any number of times, and does so with gradients off.
CONTROL_FLOW = frozenset({"cond", "map_impl", "scan", "while_loop", "associative_scan"})
_NOTHING: dict[str, Any] = {}


class PlainCall(NamedTuple):
    """What an operator does if it just calls a graph."""

    body: Any
    operands: Sequence[Any]
    context: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext


def _in_order(body: Any, *operands: Any) -> PlainCall:
    return PlainCall(body, operands)


PLAIN_CALLS: dict[str, Callable[..., PlainCall]] = {
    "wrap": _in_order,
    "wrap_activation_checkpoint": _in_order,
    "tag_activation_checkpoint": _in_order,
    "invoke_quant": _in_order,
    "invoke_subgraph": lambda body, _identifier, *operands: PlainCall(body, operands),
    "strict_mode": PlainCall,
    "hints_wrapper": lambda body, operands, named, *_hints: PlainCall(body, (*operands, *named.values())),
    "wrap_with_set_grad_enabled": lambda on, body, *rest: PlainCall(body, rest, lambda: torch.set_grad_enabled(on)),
    "wrap_with_autocast": lambda *args: PlainCall(args[4], args[5:], lambda: torch.autocast(*args[:4])),
}


def operator_name(node: fx.Node) -> str | None:
    """The name of the higher-order operator that a node calls, if it does."""
    if node.target is torch.cond and len(node.args) == 4:
        return "cond"
    return node.target.name() if isinstance(node.target, torch._ops.HigherOrderOperator) else None


def is_bare_graph(module: Any) -> bool:
    """Whether calling it does no more than run its graph."""
    return isinstance(module, fx.GraphModule) and not (
        module._forward_hooks or module._forward_pre_hooks or "forward" in module.__dict__
    )


def fetch(module: torch.nn.Module, target: Any) -> Any:
    value = module
    for name in target.split("."):
        # A module's own lookup tries these only after an exception, which costs more than the rest of the node.
        own = getattr(value, "__dict__", _NOTHING)
        found = own.get("_modules", _NOTHING).get(name)
        found = own.get("_parameters", _NOTHING).get(name) if found is None else found
        value = getattr(value, name) if found is None else found
    return value


def walked_graphs(gm: fx.GraphModule, node: fx.Node) -> list[fx.GraphModule]:
    """The child graphs that a run goes into at this node."""
    if node.op == "call_module":
        return [module] if is_bare_graph(module := fetch(gm, node.target)) else []
    if (name := operator_name(node)) is None or not (name in CONTROL_FLOW or name in PLAIN_CALLS):
        return []
    attributes = [fetch(gm, source.target) for source in node.all_input_nodes if source.op == "get_attr"]
    return [each for each in attributes if isinstance(each, fx.GraphModule)]


def every_node(gm: fx.GraphModule) -> Iterator[fx.Node]:
    """Of the graph, and then of the graphs below it."""
    for module in gm.modules():
        if isinstance(module, fx.GraphModule):
            yield from module.graph.nodes
