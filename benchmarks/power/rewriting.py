"""Matching and editing ATen graphs, keeping `meta["val"]` accurate."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import count
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from benchmarks.power.effects import is_pure, layout_allows, writes_between
from benchmarks.power.values import is_number, is_tensor, same_dtype, val


def is_ordinary(node: Node) -> bool:
    """A call whose operands and results are known, real-valued, and have no data-dependent size."""
    if node.op != "call_function":
        return False
    leaves = tree_leaves([val(each) for each in (node, *node.all_input_nodes)])
    return all(
        (isinstance(leaf, torch.SymInt) or same_dtype(leaf)) and not free_unbacked_symbols(leaf) for leaf in leaves
    )


def _matches(node: Any, targets: tuple[Any, ...]) -> bool:
    if not (isinstance(node, Node) and node.target in targets and is_ordinary(node)):
        return False
    # Decompositions and size arithmetic can put a scalar first, as in `sub.Tensor(1, x)`.
    first = val(node.args[0])
    return not (is_number(first) or isinstance(first, (bool, torch.SymInt)))


def calls(graph: Graph, *targets: Any) -> Iterator[Any]:
    """The ordinary calls to `targets`, in order. The graph may be edited on the way."""
    return (node for node in list(graph.nodes) if not node._erased and _matches(node, targets))


def producer(operand: Any, user: Node, *targets: Any) -> Any:
    """`operand`, if it is a call to one of `targets` that could be repeated at `user`; otherwise None."""
    return operand if _matches(operand, targets) and not writes_between(operand, user) else None


def call(before: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    """Insert a call ahead of `before` and work out its example value."""
    mode = val(before).fake_mode

    def example(node: Node) -> Any:
        value = val(node)
        if is_tensor(node) and getattr(value, "fake_mode", None) is not mode:  # make_fx uses a mode per node
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)
        return value

    unguarded = mode.shape_env.suppress_guards() if mode.shape_env else nullcontext()
    with mode, unguarded, enable_python_dispatcher(), torch.no_grad():
        value = target(*map_arg(args, example), **map_arg(kwargs, example))
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args, kwargs)
    node.meta = {key: before.meta[key] for key in ("stack_trace", "nn_module_stack", "torch_fn") if key in before.meta}
    node.meta["val"] = value
    return node


def erase(node: Node) -> None:
    """Erase a node, and the pure nodes that only it used."""
    sources = node.all_input_nodes
    node.graph.erase_node(node)
    for source in sources:
        if not source._erased and not source.users and is_pure(source) and is_ordinary(source):
            erase(source)


def forward(old: Node, source: Node) -> None:
    old.replace_all_uses_with(source)
    erase(old)


def replace(old: Node, new: Node) -> bool:
    """Put the freshly built `new` in place of `old`, or discard it if its strides would be noticed."""
    if not layout_allows(old, new):
        erase(new)
        return False
    forward(old, new)
    new.name = old.name  # an ExportedProgram's signature refers to outputs by name
    return True


def unused_name(gm: GraphModule, stem: str) -> str:
    return next(name for index in count() if not hasattr(gm, name := f"{stem}{index}"))


def constant(gm: GraphModule, before: Node, tensor: torch.Tensor) -> Node:
    """Store `tensor` on the module and read it ahead of `before`."""
    name = unused_name(gm, "_constant")
    gm.register_buffer(name, tensor, persistent=False)
    with gm.graph.inserting_before(before):
        node = gm.graph.get_attr(name)
    node.meta["val"] = val(before).fake_mode.from_tensor(tensor.detach(), static_shapes=True)
    return node


def recompiled(gm: GraphModule) -> GraphModule:
    gm.recompile()
    return gm
