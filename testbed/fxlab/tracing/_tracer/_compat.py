"""The private torch and CPython interfaces that the tracer needs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import CellType
from typing import Any

import torch
from torch import fx

# `Function.apply` ends in `super().apply`, so a method on this class also sees an `apply` that was bound earlier.
FUNCTION_BASE: Any = torch.autograd.function._SingleLevelFunction
is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
shares_memory = torch._C._is_alias_of  # type: ignore[attr-defined]
qualified_name = fx.node._get_qualified_name
without_function_modes = torch._C.DisableTorchFunction
referents = gc.get_referents

dispatch_depth = torch._C._len_torch_dispatch_stack
push_dispatch_mode = torch._C._push_on_torch_dispatch_stack
pop_dispatch_mode = torch._C._pop_torch_dispatch_stack


def append_node(graph: fx.Graph, op: str, target: Any, args: tuple, kwargs: dict, name: str | None) -> fx.Node:
    return graph.create_node(op, target, args, kwargs, name)


def rename(node: fx.Node, name: str) -> None:
    node.name = node.graph._graph_namespace.create_name(name, None)


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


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
