"""The module that `trace` returns, and the form in which it is pickled.

A plain GraphModule is pickled as source code and traced again when it is loaded. That runs whatever doesn't depend on
an input once and for all: random calls, updates of buffers, grad modes. This one is pickled as a list of its nodes.

Stored files name `open_saved`, `Hollow` and the tags below, so those stay as they are.
"""

import copy
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import fx, nn

from fxlab._checked import CheckedModule
from fxlab._codegen import quick_codegen
from fxlab.tracing._tracer import _compat, runtime, targets
from fxlab.tracing._tracer.assumptions import Assumptions
from fxlab.tracing._tracer.errors import TraceError

VERSION = 2  # format 1 had no checks

# What FX makes anew from the graph, and what refers to one process's symbols.
NOT_SAVED = {"_graph", "_code", "_lineno_map", "_prologue_start", "shape_env"}
_SAVED_META = ("scope", "stack_trace")


class Hollow(nn.Module):
    """Holds a submodule's tensors. Its work is in the graph, so it is never called."""

    def _refuse_hook(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError("A trace never calls its submodules, so this hook wouldn't run. Add it before tracing")

    register_forward_pre_hook = register_forward_hook = _refuse_hook
    register_full_backward_pre_hook = register_full_backward_hook = register_backward_hook = _refuse_hook


class TracedModule(CheckedModule):
    """A GraphModule that is the same after it has been copied or pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(self).items() if name not in NOT_SAVED}
        functions = {name: attributes.pop(name) for name, value in list(attributes.items()) if targets.name_of(value)}
        state = {
            "attributes": attributes,
            "functions": {name: _encode_target(function) for name, function in functions.items()},
            "nodes": [_encode_node(node) for node in self.graph.nodes],
        }
        return open_saved, (VERSION,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        vars(self).update({name: _decode_target(function) for name, function in state["functions"].items()})
        self.adopt_graph(_decode_graph(state["nodes"]))

    def __deepcopy__(self, memo: dict[int, Any]) -> "TracedModule":
        result = memo[id(self)] = blank_module()
        vars(result).update(copy.deepcopy({**vars(self), "shape_env": None}, memo))
        result.graph = result._graph
        for hook in getattr(self, "_deepcopy_hooks", ()):
            hook(result)
        return result

    def __copy__(self) -> "TracedModule":
        result = blank_module()
        vars(result).update({name: _own_table(value) for name, value in vars(self).items()})
        result._checks = tuple(check for check in self._checks if not isinstance(check, Assumptions))
        result.graph = self.graph
        return result

    def recompile(self) -> Any:
        """Leaves out FX's wrapper around calls. Under `torch.compile` it fails as it reports a guard's error."""
        if not self._graph.nodes:
            return None  # writing the code of a blank module would be a fifth of a small trace
        with quick_codegen(self._graph):
            code = super().recompile()
        del type(self).__call__
        return code

    def adopt_graph(self, graph: fx.Graph) -> None:
        graph.set_codegen(_compat.KeywordCodeGen())
        if graph.find_nodes(op="call_function", target=runtime.open_modes):
            graph.on_generate_code(lambda _: runtime.unwind_modes_on_error)
        self.graph = graph


def blank_module() -> TracedModule:
    """A module to fill in."""
    return TracedModule({}, fx.Graph())


def _own_table(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, (dict, set)) else value


def open_saved(version: int) -> TracedModule:
    if version > VERSION:
        raise TraceError(f"This trace was saved in format {version}, and this fxlab reads up to {VERSION}. Upgrade it")
    return blank_module()


def _encode_node(node: fx.Node) -> tuple[Any, ...]:
    meta = {key: node.meta[key] for key in _SAVED_META if key in node.meta}
    if "nn_module_stack" in node.meta:
        # By name, so that a trace loads where the model's source is missing.
        stack = node.meta["nn_module_stack"]
        meta["nn_module_stack"] = {key: (path, _class_name(kind)) for key, (path, kind) in stack.items()}
    return node.name, node.op, _encode_target(node.target), _encode(node.args), _encode(node.kwargs), meta


def _decode_graph(encoded: list[tuple[Any, ...]]) -> fx.Graph:
    graph = fx.Graph()
    nodes: dict[str, fx.Node] = {}
    for name, op, target, args, kwargs, meta in encoded:
        arguments = _decode(args, nodes), _decode(kwargs, nodes)
        node = nodes[name] = _compat.append_node(graph, op, _decode_target(target), *arguments, name)
        node.meta.update(meta)
        if "nn_module_stack" in meta:
            stack = meta["nn_module_stack"]
            node.meta["nn_module_stack"] = {key: (path, _imported_class(kind)) for key, (path, kind) in stack.items()}
    return graph


@functools.lru_cache(maxsize=256)
def _class_name(kind: type[nn.Module] | str) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__qualname__}"


def _imported_class(name: str) -> type | str:
    module, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(module), attribute, name)


def _encode(value: Any) -> tuple[str, Any]:
    if isinstance(value, fx.Node):
        return "node", value.name
    if type(value) is tuple:
        return "tuple", [_encode(item) for item in value]
    if isinstance(value, list):
        return "list", [_encode(item) for item in value]
    if isinstance(value, dict):
        return "dict", {key: _encode(item) for key, item in value.items()}
    if isinstance(value, slice):
        return "slice", [_encode(item) for item in (value.start, value.stop, value.step)]
    if isinstance(value, (torch.memory_format, torch.layout, torch.qscheme)):  # `torch.save` can't pickle all of them
        return "torch", str(value).removeprefix("torch.")
    return "value", value


def _decode(encoded: tuple[str, Any], nodes: dict[str, fx.Node]) -> Any:
    tag, content = encoded
    if tag == "value":
        return content
    if tag == "torch":
        return getattr(torch, content)
    if tag == "node":
        return nodes[content]
    if tag == "dict":
        return {key: _decode(item, nodes) for key, item in content.items()}
    items = [_decode(item, nodes) for item in content]
    if tag == "slice":
        return slice(*items)
    return tuple(items) if tag == "tuple" else items


def _encode_target(target: Any) -> tuple[Any, ...]:
    if name := targets.name_of(target):
        return "torch", name
    if (name := getattr(target, "__name__", "")) and getattr(runtime, name, None) is target:
        return "runtime", name
    if targets.is_wrapper(target):
        return "wrapper", target.__name__, _encode_target(target.__wrapped__)
    return "value", target


def _decode_target(encoded: tuple[Any, ...]) -> str | Callable[..., Any]:
    tag, content, *rest = encoded
    if tag == "torch":
        return operator.attrgetter(content)(torch)
    if tag == "runtime":
        return getattr(runtime, content)
    if tag == "wrapper":
        return targets.callable_in_graph(_decode_target(rest[0]), content)  # type: ignore[arg-type]
    return content
