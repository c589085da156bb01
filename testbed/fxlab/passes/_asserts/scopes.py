"""A graph and the graphs nested in it, and which of them a condition belongs to."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxlab.passes._asserts.facts import Facts, NormalForm, checked_conditions, conditions_computed_by
from fxlab.passes._asserts.origins import Function, Origin, origins_of_node
from fxlab.passes._asserts.sources import find_sources

# Operators that may never run a body.
_BRANCHING = (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop)


class GraphScope:
    """One graph: the symbols it can read, and what it checks."""

    def __init__(
        self, module: fx.GraphModule, shape_env: ShapeEnv, wanted: set[sympy.Symbol], parent: "GraphScope | None" = None
    ) -> None:
        self.module = module
        self.shape_env = shape_env
        self.parent = parent
        self.brancher: fx.Node | None = None  # the parent's node that decides whether this graph runs
        self.sources = find_sources(module.graph, shape_env, wanted)
        self.conditions = checked_conditions(module.graph, shape_env)
        self.checked = Facts()
        for condition in self.conditions:
            self.checked.add(NormalForm(condition))
        self.children: list[GraphScope] = []
        for child_module, node in _nested_modules(module).items():
            child = GraphScope(child_module, shape_env, wanted, self)
            child.brancher = next((user for user in node.users if user.target in _BRANCHING), None)
            self.children.append(child)

    def walk(self) -> Iterator["GraphScope"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def functions(self) -> set[Function | None]:
        """The user's functions that were running while this graph's own nodes were traced."""
        return {origin.function for node in self.module.graph.nodes for origin in origins_of_node(node)}

    @cached_property
    def computed(self) -> dict[object, bool]:
        """The key of each condition that a node computes -> whether a line calling `torch._check` made that node."""
        found: dict[object, bool] = defaultdict(bool)
        for node in self.module.graph.nodes:
            for condition in conditions_computed_by(node, self.shape_env):
                found[NormalForm(condition).key] |= any(origin.is_check for origin in origins_of_node(node)[-1:])
        return dict(found)


def _nested_modules(module: fx.GraphModule) -> dict[fx.GraphModule, fx.Node]:
    nested: dict[fx.GraphModule, fx.Node] = {}
    for op in ("get_attr", "call_module"):
        for node in module.graph.find_nodes(op=op):
            value: object = module
            for name in node.target.split("."):
                value = getattr(value, name, None)
            if isinstance(value, fx.GraphModule):
                nested.setdefault(value, node)
    return nested


class Placer:
    """Chooses the graphs in which a condition is checked."""

    def __init__(self, root: GraphScope) -> None:
        self._root = root
        self._readers: dict[sympy.Symbol, list[GraphScope]] = defaultdict(list)
        for scope in root.walk():
            for symbol in scope.sources:
                self._readers[symbol].append(scope)

    def readers(self, symbols: set[sympy.Symbol]) -> list[GraphScope]:
        """The scopes that can read every one of `symbols`."""
        candidates = min((self._readers[symbol] for symbol in symbols), key=len, default=[self._root])
        return [scope for scope in candidates if all(symbol in scope.sources for symbol in symbols)]

    def outermost(self, readers: list[GraphScope]) -> list[GraphScope]:
        members = set(readers)
        return [scope for scope in readers if scope.parent not in members]

    def homes(self, form: NormalForm, origin: Origin, readers: list[GraphScope]) -> list[GraphScope]:
        return [home for scope in self.outermost(readers) for home in self._descend(scope, form, origin, readers)]

    def _descend(
        self, scope: GraphScope, form: NormalForm, origin: Origin, readers: list[GraphScope]
    ) -> list[GraphScope]:
        """A ShapeEnv forgets that a check was made in a branch. Outside it, the check would reject valid input."""
        branches = [reader for reader in readers if reader.parent is scope and reader.brancher is not None]
        if not branches or origin.in_branch is False:
            return [scope]
        owners = _owning_branches(scope, branches, form, origin)
        if owners:
            return [home for owner in owners for home in self._descend(owner, form, origin, readers)]
        return [] if origin.in_branch and scope.brancher is None else [scope]


def _owning_branches(
    scope: GraphScope, branches: list[GraphScope], form: NormalForm, origin: Origin
) -> list[GraphScope]:
    stating = [branch for branch in branches if any(form.key in inner.computed for inner in branch.walk())]
    if origin.function is not None and origin.function not in scope.functions:
        named = [branch for branch in branches if any(origin.function in inner.functions for inner in branch.walk())]
        if named:
            return [branch for branch in named if branch in stating] or named
    if origin.in_branch:
        return stating
    if scope.computed.get(form.key) or (origin.function is not None and origin.function in scope.functions):
        return []
    # What every branch of one operator checks holds outside it too.
    silent = {branch.brancher for branch in branches if branch not in stating}
    return stating if all(branch.brancher in silent for branch in stating) else []
