"""Running a graph node by node, noting what to record and naming the node that fails."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import fx
from torch.fx.node import map_aggregate

from fxlab.passes._shapes.children import CONTROL_FLOW, PLAIN_CALLS, fetch, is_bare_graph, operator_name
from fxlab.passes._shapes.inputs import placeholder_values
from fxlab.passes._shapes.metadata import fingerprint
from fxlab.passes._shapes.trees import SYM_TYPES, substitute

log = logging.getLogger("fxlab.passes.shapes")

Note = dict[str, Any]  # a node's new metadata, in which None removes an entry

# What a node that enters a `with` block returns, in torch's captures and in fxlab's traces.
_REGIONS = (torch.autocast, torch._C._InferenceMode, ExitStack)
_INTEGERS = frozenset((int, bool, *SYM_TYPES)) - {torch.SymFloat}


class ShapeError(RuntimeError):
    """A node could not be run."""


class Hook:
    """The caller's `on_node`. A run that starts again doesn't repeat the calls that it has made."""

    def __init__(self, function: Callable[[fx.Node, Any], object]) -> None:
        self._function = function
        self._made = self.position = 0
        self.error: Exception | None = None

    def __call__(self, node: fx.Node, value: Any) -> None:
        self.position += 1
        if self.position > self._made:
            self._made += 1
            try:
                self._function(node, value)
            except Exception as error:
                self.error = error
                raise


class Walker:
    """Subclasses say what a value is."""

    def __init__(self, hook: Hook | None) -> None:
        self.notes: dict[fx.Node, Note] = {}
        self.integers: dict[fx.Node, Any] = {}  # the value of each node that gave a plain or symbolic one
        self._hook = hook
        if hook is not None:
            hook.position = 0
        self._is_logging = log.isEnabledFor(logging.DEBUG)
        self._regions: list[Any] = []  # the `with` blocks that the graph has entered and not yet left

    def attribute(self, value: Any) -> Any:
        raise NotImplementedError

    def call(self, node: fx.Node, module: torch.nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def control_flow(self, node: fx.Node, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def note(self, node: fx.Node, value: Any) -> Note:
        raise NotImplementedError

    def metadata(self, leaf: Any) -> Any:
        """The `TensorMetadata` of a tensor, and anything else as it is."""
        raise NotImplementedError

    def shown(self, value: Any) -> Any:
        """A value as the caller gets it."""
        return value

    def run(self, gm: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        values: dict[fx.Node, Any] = {}
        unread: dict[fx.Node, int] = {}
        remaining_inputs = iter(inputs)
        notes, hook, value = self.notes, self._hook, None
        for node in gm.graph.nodes:
            try:
                value = next(remaining_inputs) if node.op == "placeholder" else self._step(gm, node, values)
                note = self.note(node, value)
            except Exception as error:
                if isinstance(error, ShapeError) or (hook is not None and error is hook.error):
                    raise
                raise ShapeError(self._explain(node, values, error)) from error
            notes[node] = _common(notes[node], note) if node in notes else note
            if type(value) in _INTEGERS:
                self.integers[node] = value
            if self._is_logging:
                log.debug("%s: %s", node.name, map_aggregate(value, self._brief))
            if hook is not None:
                hook(node, self.shown(value))
            if node.users:
                values[node], unread[node] = value, len(node.users)
            for source in node._input_nodes:
                unread[source] -= 1
                if not unread[source]:
                    del values[source]
        return value

    def call_graph(self, gm: fx.GraphModule, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
        return gm.graph._codegen.process_outputs(self.run(gm, placeholder_values(gm, tuple(args), dict(kwargs or {}))))

    def _step(self, gm: fx.GraphModule, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        op = node.op
        if op == "get_attr":
            return self.attribute(fetch(gm, node.target))
        if op == "output":
            return substitute(node.args[0], values)
        args = tuple([substitute(argument, values) for argument in node.args])
        kwargs = {name: substitute(argument, values) for name, argument in node.kwargs.items()}
        module = None
        if op == "call_module":
            if is_bare_graph(module := fetch(gm, node.target)):
                return self.call_graph(module, args, kwargs)
        elif (name := operator_name(node)) is not None:
            if name in CONTROL_FLOW:
                return self.control_flow(node, name, args, kwargs)
            if name in PLAIN_CALLS and isinstance((call := PLAIN_CALLS[name](*args)).body, fx.GraphModule):
                return self.call_within(call.context(), call.body, call.operands)
        if self._regions and args and args[0] is self._regions[-1]:  # only its exit is given a region
            self._regions.pop()
        result = self.call(node, module, args, kwargs)
        if isinstance(result, _REGIONS):
            self._regions.append(result)
        return result

    def call_within(self, context: Any, gm: fx.GraphModule, args: Sequence[Any]) -> Any:
        with context:
            return self.call_graph(gm, args)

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

    def _brief(self, leaf: Any) -> str:
        meta = self.metadata(leaf)
        if meta is leaf:
            return type(leaf).__name__ if isinstance(leaf, torch.nn.Module) else repr(leaf)[:60]
        return f"{str(meta.dtype).removeprefix('torch.')}{list(meta.shape)} with strides {list(meta.stride)}"

    def _explain(self, node: fx.Node, values: dict[fx.Node, Any], error: Exception) -> str:
        lines = [f"can't propagate shapes through node {node.name!r}: {type(error).__name__}: {error}"]
        lines.append(f"  node: {node.format_node()}")
        lines += [f"  input {each.name}: {map_aggregate(values[each], self._brief)}" for each in node.all_input_nodes]
        if trace := node.meta.get("stack_trace"):
            lines.append("  source:\n    " + trace.strip().replace("\n", "\n    "))
        elif modules := node.meta.get("nn_module_stack"):
            lines.append(f"  in module: {list(modules.values())[-1][0]}")
        if not trace:
            lines.append("  source: the capture kept none; see record_stack_traces in torch.fx.Tracer and make_fx")
        return "\n".join(lines)


def _common(earlier: Note, later: Note) -> Note:
    """For a node that runs more than once: the entries that are true each time."""
    return {key: value if fingerprint(value) == fingerprint(earlier[key]) else None for key, value in later.items()}


def invoke(node: fx.Node, module: torch.nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if module is not None:
        return module(*args, **kwargs)
    if isinstance(node.target, str):
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)
