"""Doing without code generation. A pass manager recompiles a graph five times or more, and most sketches never run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any

from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

_recompile, _code = GraphModule.recompile, GraphModule.code
latest_run: dict[Node, Any] = {}  # the values in the graph that was last interpreted to its end


def _generated(gm: GraphModule, *args: Any, **kwargs: Any) -> Any:
    _recompile(gm)
    return gm.forward(*args, **kwargs)


def interpreted(gm: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """`fx.Interpreter` takes ten times as long as the small operators that it calls."""
    values: dict[Node, Any] = {}
    inputs, look_up = iter(gm.graph.process_inputs(*args, *kwargs.values())), values.__getitem__
    target: Any
    for node in gm.graph.nodes:
        op, target = node.op, node.target
        if op == "placeholder":
            values[node] = next(inputs)
            continue
        operands: Any = map_arg(node.args, look_up)
        options: Any = map_arg(node.kwargs, look_up) if node.kwargs else {}
        if op == "call_function":
            values[node] = target(*operands, **options)
        elif op == "call_method":
            values[node] = getattr(operands[0], target)(*operands[1:], **options)
        elif op == "output":
            latest_run.clear()
            latest_run.update(values)
            return gm.graph.process_outputs(operands[0])
        else:
            held = attrgetter(target)(gm)
            values[node] = held if op == "get_attr" else held(*operands, **options)
    return None


def _recompile_later(forward: Callable[..., Any], gm: GraphModule) -> None:
    # An unlifted module reads these before its `forward` runs.
    if call := getattr(gm.graph._codegen, "pytree_info", None):
        gm._in_spec, gm._out_spec = call.in_spec, call.out_spec
    # Each GraphModule has a class of its own.
    type(gm).forward = forward


def _fresh_code(gm: GraphModule) -> str:
    return _recompile(gm).src


@contextmanager
def _lazy(forward: Callable[..., Any]) -> Iterator[None]:
    outer = GraphModule.recompile, GraphModule.code
    if outer[0] is _recompile:
        GraphModule.recompile = lambda gm: _recompile_later(forward, gm)  # type: ignore[assignment,method-assign,return-value]
        GraphModule.code = property(_fresh_code)  # type: ignore[assignment,method-assign]
    try:
        yield
    finally:
        GraphModule.recompile, GraphModule.code = outer  # type: ignore[method-assign]


code_on_demand = partial(_lazy, _generated)
without_code = partial(_lazy, interpreted)
