"""The state in which `split_constants`' result is pickled.

FX pickles a graph as source and traces that again on load, which would evaluate the constant part for good. So each
graph travels in a module of the kind that `trace` returns, whose pickle is a list of nodes.
"""

from types import MethodType
from typing import Any

from torch import fx, nn

from fxlab.passes._folding._attributes import shallow_state
from fxlab.passes._folding._modules import is_export_guard

VERSION = 2  # format 1 had no checks

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks")


def saved_state(gm: fx.GraphModule) -> dict[str, Any]:
    return {"module": _carrier(gm), "codegen": gm.graph._codegen, "name": type(gm).__name__}


def restore(gm: fx.GraphModule, state: dict[str, Any]) -> None:
    vars(gm).update(vars(state["module"]))
    type(gm).__name__ = state["name"]
    graph = state["module"].graph
    graph.set_codegen(state["codegen"])  # the calling convention: keywords and nested structure
    gm.graph = graph


def _carrier(gm: fx.GraphModule) -> fx.GraphModule:
    from fxlab.tracing._tracer.saving import blank_module  # the tracer loads only if something is pickled

    carrier = blank_module()
    state = vars(carrier)
    state.update({name: value for name, value in shallow_state(gm).items() if not _is_exports_closure(value)})
    state["meta"] = {}  # it can hold fake tensors and symbols, which belong to one process
    for table in _HOOK_TABLES:
        for key in [key for key, hook in state[table].items() if _is_exports_closure(hook)]:
            del state[table][key]
    if "validate_inputs" in state and "_guards_fn" not in gm._modules:
        state["validate_inputs"] = False  # export would read the example inputs from the nodes' metadata
    for name, child in gm._modules.items():
        if child is not None and is_export_guard(child):
            child = _guard_as_graph(child, len(gm.graph.find_nodes(op="placeholder")))
        if isinstance(child, fx.GraphModule) and type(child).__reduce__ is fx.GraphModule.__reduce__:
            carrier._modules[name] = _carrier(child)
    return carrier


def _is_exports_closure(value: Any) -> bool:
    """These refuse `train()` and let modules be inputs, and pickle can't name them."""
    function = value.__func__ if isinstance(value, MethodType) else value
    return "<locals>" in getattr(function, "__qualname__", "") and function.__module__.startswith("torch.export")


def _guard_as_graph(guard: nn.Module, inputs: int) -> fx.GraphModule:
    """Export's check of the inputs is a function that it has compiled from a string."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    guard.forward(*(fx.Proxy(graph.placeholder(f"input_{index}"), tracer) for index in range(inputs)))
    graph.output(None)
    return fx.GraphModule({}, graph)
