"""The private torch interfaces that the tracer needs."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import fx

is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
shares_memory = torch._C._is_alias_of  # type: ignore[attr-defined]
qualified_name = fx.node._get_qualified_name
without_function_modes = torch._C.DisableTorchFunction

dispatch_depth = torch._C._len_torch_dispatch_stack
push_dispatch_mode = torch._C._push_on_torch_dispatch_stack
pop_dispatch_mode = torch._C._pop_torch_dispatch_stack


def append_node(graph: fx.Graph, op: str, target: Any, args: tuple, kwargs: dict, name: str | None) -> fx.Node:
    """`Graph.create_node` without its search of the arguments for symbolic numbers, which triples the cost."""
    name = graph._graph_namespace.create_name(name or graph._target_to_str(target), None)
    node = fx.Node(graph, name, op, target, args, kwargs)
    graph._graph_namespace.associate_name_with_obj(name, node)
    graph._insert(node)
    graph._find_nodes_lookup_table.insert(node)
    graph._len += 1
    return node


class _BlankGraph(fx.Graph):
    _code: Any = None

    def python_code(self, *args: Any, **kwargs: Any) -> Any:
        if _BlankGraph._code is None:
            _BlankGraph._code = super().python_code(*args, **kwargs)
        return _BlankGraph._code


def blank_module() -> fx.GraphModule:
    """A GraphModule to fill in. Writing the code of its empty graph anew would be a fifth of a small trace."""
    return fx.GraphModule({}, _BlankGraph())


def inside_apply() -> bool:
    """Whether `autograd.Function.apply` made this call: it turns both modes of differentiation off."""
    return not torch.is_grad_enabled() and not torch._C._is_fwd_grad_enabled()


def rename(node: fx.Node, name: str) -> None:
    node.name = node.graph._graph_namespace.create_name(name, None)


def without_compiler() -> AbstractContextManager[Any]:
    """Runs `torch.compile`d parts as plain Python. Nothing is compiled yet if dynamo isn't loaded."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


@contextmanager
def dispatch_mode(mode: Any) -> Iterator[None]:
    """Pushes a mode without setting the process-wide flags that `with mode:` sets."""
    push_dispatch_mode(mode)
    try:
        yield
    finally:
        pop_dispatch_mode(None)
