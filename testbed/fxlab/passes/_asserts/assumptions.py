"""What tracing took for granted about the inputs' sizes."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from fxlab.passes._asserts.sources import value_of


def assumptions(gm: fx.GraphModule, shape_env: ShapeEnv, unasserted_guards: Collection[sympy.Basic]) -> Iterator[str]:
    """Sizes that share a symbol, the least value of each symbol, and the guards."""
    places: dict[sympy.Symbol, list[str]] = defaultdict(list)
    for node in gm.graph.find_nodes(op="placeholder"):
        value = value_of(node)
        for dim, size in enumerate(value.shape if isinstance(value, torch.Tensor) else ()):
            expr = getattr(getattr(size, "node", None), "_expr", None)
            if expr is not None and expr.is_Symbol and not free_unbacked_symbols(expr):
                places[expr].append(f"{node.name}.size({dim})")
    for first, *others in places.values():
        yield from (f"{other} == {first}" for other in others)
        if shape_env.specialize_zero_one:
            yield f"{first} >= 2"
    names = {symbol: sympy.Symbol(first, integer=True) for symbol, (first, *_) in places.items()}
    with sympy.evaluate(False):
        spelled = [guard.xreplace(names) for guard in unasserted_guards]
    yield from dict.fromkeys(map(str, spelled))
