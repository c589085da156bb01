"""Running a graph node by node. Reproducers embed this, so it uses only torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

_RUN_THEIR_BODIES = ("cond", "while_loop", "map_impl", "scan", "wrap_with")


def each_call(
    gm: torch.fx.GraphModule, inputs: Sequence[Any], visit: Callable[[torch.fx.Node, Any, Any], None]
) -> None:
    """Runs the graph on its arguments, and shows `visit` each node, its result and its (args, kwargs).

    That includes the nodes of branches, of loop bodies, and of a child graph that is called in one place.
    """
    from torch.utils._python_dispatch import is_in_torch_dispatch_mode

    def run(graph: torch.fx.GraphModule, *args: Any) -> Any:
        visitor = Visitor(graph)
        visitor.extra_traceback = False
        return visitor.run(*args, enable_io_processing=False)

    def watched(graph: Any) -> Any:
        if not isinstance(graph, torch.fx.GraphModule) or type(graph.graph._codegen) is not torch.fx.graph.CodeGen:
            return graph
        # An operator may also trace its body, on tensors that aren't the run's.
        return lambda *args: graph(*args) if is_in_torch_dispatch_mode() else run(graph, *args)

    class Visitor(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            args, kwargs = self.fetch_args_kwargs_from_env(node)
            name = getattr(node.target, "__name__", "")
            if isinstance(node.target, torch._ops.HigherOrderOperator) and name.startswith(_RUN_THEIR_BODIES):
                value = node.target(*map(watched, args), **kwargs)
            elif node.op == "call_module" and not kwargs:
                child = self.fetch_attr(str(node.target))
                has_one_call = (
                    isinstance(child, torch.fx.GraphModule)
                    and [each.target for each in self.graph.find_nodes(op=node.op)].count(node.target) == 1
                )
                value = (watched(child) if has_one_call and not child._forward_hooks else child)(*args)
            else:
                value = getattr(self, node.op)(node.target, args, kwargs)
            visit(node, value, (args, kwargs))
            return value

    seed_generators(0)
    # A capture that knows its inputs' containers has a placeholder for each item.
    run(gm, *(torch.utils._pytree.tree_leaves(inputs) if hasattr(gm.graph._codegen, "pytree_info") else inputs))


def each_value(gm: torch.fx.GraphModule, inputs: Sequence[Any], visit: Callable[[torch.fx.Node, Any], None]) -> None:
    """The same for the graph's own nodes, and their results alone."""
    each_call(gm, inputs, lambda node, value, _: visit(node, value) if node.graph is gm.graph else None)


def generators() -> list[torch.Generator]:
    """The CPU's, and every GPU's once CUDA has started."""
    return [torch.default_generator, *(torch.cuda.default_generators if torch.cuda.is_initialized() else ())]


def seed_generators(seed: int) -> None:
    # torch.manual_seed would also queue a seed for every other backend, at 100 times the cost.
    for generator in generators():
        generator.manual_seed(seed)


@contextmanager
def generators_put_back() -> Iterator[None]:
    states = [(generator, generator.get_state()) for generator in generators()]
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)
        # CUDA has started meanwhile. These get what the caller's `torch.manual_seed` had in store for them.
        for generator in generators()[len(states) :]:
            generator.manual_seed(torch.initial_seed())
