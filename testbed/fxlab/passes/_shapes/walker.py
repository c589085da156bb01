"""Running a graph node by node, noting what to record and naming the node that fails."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import fx
from torch.fx.node import map_aggregate

from fxlab.passes._shapes.trees import substitute

# Operators that do no more than call their subgraphs, so the nodes in those can be recorded too.
_TRANSPARENT_NAMES = ("cond", "wrap_with_set_grad_enabled", "wrap_with_autocast")
# What a node that enters a `with` block returns, in torch's captures and in fxlab's traces.
_REGIONS = (torch.autocast, torch._C._InferenceMode, ExitStack)


class ShapeError(RuntimeError):
    """A node could not be run."""


class Walker:
    """Subclasses say what a value is. `notes` holds each node's new metadata; None there removes an entry."""

    def __init__(self) -> None:
        self.notes: dict[fx.Node, dict[str, Any]] = {}
        self._regions: list[Any] = []  # the `with` blocks that the graph has entered and not yet left

    def attribute(self, value: Any) -> Any:
        raise NotImplementedError

    def call(self, node: fx.Node, module: torch.nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def note(self, node: fx.Node, value: Any) -> dict[str, Any]:
        raise NotImplementedError

    def metadata(self, leaf: Any) -> Any:
        """The `TensorMetadata` of a tensor, and anything else as it is."""
        raise NotImplementedError

    def subgraph(self, gm: fx.GraphModule, operator: Any) -> Callable[..., Any]:
        raise NotImplementedError

    def run(self, gm: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        values: dict[fx.Node, Any] = {}
        unread: dict[fx.Node, int] = {}
        remaining_inputs = iter(inputs)
        value = None
        for node in gm.graph.nodes:
            try:
                value = next(remaining_inputs) if node.op == "placeholder" else self._step(gm, node, values)
                self.notes[node] = self.note(node, value)
            except ShapeError:
                raise
            except Exception as error:
                raise ShapeError(self._explain(node, values, error)) from error
            if node.users:
                values[node], unread[node] = value, len(node.users)
            for source in node._input_nodes:
                unread[source] -= 1
                if not unread[source]:
                    del values[source]
        return value

    def _step(self, gm: fx.GraphModule, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        if node.op == "get_attr":
            return self.attribute(fetch(gm, node.target))
        if node.op == "output":
            return substitute(node.args[0], values)
        args = tuple([substitute(argument, values) for argument in node.args])
        kwargs = {name: substitute(argument, values) for name, argument in node.kwargs.items()}
        if is_transparent(node.target):
            args = tuple(self.subgraph(a, node.target) if isinstance(a, fx.GraphModule) else a for a in args)
        elif self._regions and args and args[0] is self._regions[-1]:  # only its exit is given a region
            self._regions.pop()
        result = self.call(node, fetch(gm, node.target) if node.op == "call_module" else None, args, kwargs)
        if isinstance(result, _REGIONS):
            self._regions.append(result)
        return result

    def leave_regions(self) -> None:
        while self._regions:
            self._regions.pop().__exit__(None, None, None)

    def nested_metadata(self, value: Any) -> Any:
        """`value` with each tensor described, or None if it holds none."""
        found = False

        def visit(leaf: Any) -> Any:
            nonlocal found
            described = self.metadata(leaf)
            found = found or described is not leaf
            return described

        described = map_aggregate(value, visit)
        return described if found else None

    def _explain(self, node: fx.Node, values: dict[fx.Node, Any], error: Exception) -> str:
        def brief(leaf: Any) -> str:
            meta = self.metadata(leaf)
            return repr(leaf)[:60] if meta is leaf else f"{str(meta.dtype).removeprefix('torch.')}{list(meta.shape)}"

        lines = [f"can't propagate shapes through node {node.name!r}: {type(error).__name__}: {error}"]
        lines.append(f"  node: {node.format_node()}")
        lines += [f"  input {source.name}: {map_aggregate(values[source], brief)}" for source in node.all_input_nodes]
        if trace := node.meta.get("stack_trace"):
            lines.append("  source:\n    " + trace.strip().replace("\n", "\n    "))
        elif modules := node.meta.get("nn_module_stack"):
            lines.append(f"  in module: {list(modules.values())[-1][0]}")
        if not trace:
            lines.append("  source: the capture kept none; see record_stack_traces in torch.fx.Tracer and make_fx")
        return "\n".join(lines)


def is_transparent(target: Any) -> bool:
    return isinstance(target, torch._ops.HigherOrderOperator) and target.name() in _TRANSPARENT_NAMES


def fetch(module: torch.nn.Module, target: Any) -> Any:
    value = module
    for name in target.split("."):
        value = getattr(value, name)
    return value


def invoke(node: fx.Node, module: torch.nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if module is not None:
        return module(*args, **kwargs)
    if isinstance(node.target, str):
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)
