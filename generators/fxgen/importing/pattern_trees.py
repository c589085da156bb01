"""A `PatternExpr` of Inductor's matcher as a graph, with a placeholder for each wildcard."""

import operator
import random
from collections.abc import Iterator
from typing import Any

from torch import fx
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils import _pytree as pytree

from fxgen.calls.schemas import parameters_for, schema_parameters
from fxgen.importing.outline import Outline, Wildcard
from fxgen.program.expressions import OMIT

_REPEATS = 2


def _is(pattern: Any, *kinds: str) -> bool:
    """By name, since importing the matcher takes seconds and most checks have no use for it."""
    return any(cls.__name__ in kinds for cls in type(pattern).__mro__)


def _parts(pattern: Any) -> Iterator[Any]:
    held = [getattr(pattern, name, None) for name in ("args", "kwargs", "outputs", "pattern", "inner_pattern")]
    return iter(pytree.tree_leaves(held))


def targets_in(pattern: Any) -> list[Any]:
    """Also the operators among its arguments, as `auto_functionalized` takes them."""
    found, pending, seen = [], [pattern], set[int]()
    while pending:
        if isinstance(part := pending.pop(), OpOverload):
            found.append(part)
        elif _is(part, "PatternExpr") and id(part) not in seen:
            seen.add(id(part))
            found += [fn for fn in vars(part).get("fns", ()) if not isinstance(fn, OpOverloadPacket | type)]
            pending += _parts(part)
    return found


def _accepts(fn: Any, pattern: Any) -> bool:
    if not isinstance(fn, OpOverload):
        return not isinstance(fn, OpOverloadPacket | type)
    parameters = schema_parameters(fn)
    on_tensors = any("Tensor" in str(item.type) for item in fn._schema.returns) or not fn._schema.returns
    if not on_tensors or any(item.is_out for item in fn._schema.arguments) or "name" in fn._overloadname.lower():
        return False
    if not hasattr(pattern, "args"):
        return True
    positional = [item.name for item in parameters if not item.keyword_only]
    given = {*positional[: len(pattern.args)], *pattern.kwargs}
    required = {item.name for item in parameters if item.default is OMIT}
    return len(pattern.args) <= len(positional) and required <= given <= {item.name for item in parameters}


class _Builder:
    def __init__(self, seed: int) -> None:
        self.outline, self.seed, self.rng = Outline(fx.Graph()), seed, random.Random(seed)
        self.made: dict[Any, Any] = {}  # by the id of a part, or by a wildcard's name
        self.users: dict[fx.Node, int] = {}  # how many the pattern demands
        self.repeat = 0

    def wildcard(self, *options: Any) -> fx.Node:
        node = self.outline.graph.placeholder(f"wildcard{len(self.outline.held)}")
        self.outline.held[node] = Wildcard(options)
        return node

    def call(self, pattern: Any) -> fx.Node:
        fns = [fn for fn in pattern.fns if _accepts(fn, pattern)]
        if pattern.op == "call_module" or not fns:
            raise ValueError("it matches a module, or no overload takes its arguments")
        fn = self.rng.choice(fns) if self.seed else fns[0]
        args: tuple[Any, ...]
        if fn is operator.getitem and hasattr(pattern, "args") and _is(pattern.args[1], "PatternExpr"):
            args, kwargs = (self.part(pattern.args[0]), self.wildcard(self.repeat, 0, 1)), {}
        elif hasattr(pattern, "args"):
            args, kwargs = pytree.tree_map(self.part, (pattern.args, pattern.kwargs))
        else:  # it takes any arguments
            required = [item for item in parameters_for(fn) if item.default is OMIT and not item.keyword_only]
            args, kwargs = tuple(self.wildcard() for _ in range(len(required) or 1)), {}
        node = self.outline.graph.create_node(pattern.op, fn, args, kwargs, name="call")
        self.users[node] = pattern.users if isinstance(pattern.users, int) else 0
        return node

    def repeated(self, pattern: Any) -> list[Any]:
        """The copies share what was there before, and the parts that may have several users."""
        before, copies = dict(self.made), []
        for self.repeat in range(_REPEATS):
            copies.append(self.part(pattern))
            self.made = before | {key: node for key, node in self.made.items() if self.users.get(node, 1) != 1}
        return copies

    def part(self, pattern: Any) -> Any:
        if not _is(pattern, "PatternExpr"):
            return pattern
        if _is(pattern, "MultiOutputPattern"):
            return [self.part(output) for output in pattern.outputs if output is not None]
        if _is(pattern, "ListOf", "RepeatedExpr"):
            return self.repeated(pattern.pattern if _is(pattern, "ListOf") else pattern.inner_pattern)
        key = pattern.name if _is(pattern, "KeywordArg", "ExclusiveKeywordArg") else id(pattern)
        if key not in self.made:
            node = self.call(pattern) if hasattr(pattern, "fns") else self.wildcard()
            self.made[key] = node
        return self.made[key]


def outline(pattern: Any, seed: int) -> Outline:
    """`seed` chooses among the operators that one place may have. With 0, each is the first."""
    builder = _Builder(seed)
    outputs = pytree.tree_leaves(builder.part(pattern))
    outputs += [node for node, users in builder.users.items() if len(node.users) < users and node not in outputs]
    builder.outline.graph.output(outputs)
    return builder.outline
