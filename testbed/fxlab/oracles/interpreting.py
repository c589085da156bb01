"""Running a graph node by node. Reproducers embed this, so it uses only torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch


def each_value(gm: torch.fx.GraphModule, inputs: Sequence[Any], visit: Callable[[torch.fx.Node, Any], None]) -> None:
    """Runs the graph on its placeholders' values, showing `visit` each node's result as it is made."""

    class Visitor(torch.fx.Interpreter):
        def run_node(self, node: torch.fx.Node) -> Any:
            visit(node, value := super().run_node(node))
            return value

    visitor = Visitor(gm)
    visitor.extra_traceback = False
    seed_generators(0)
    visitor.run(*inputs, enable_io_processing=False)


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
