"""The pass: plan, warn about what can't be done, then edit the graphs, all or nothing."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import sympy
from torch import fx
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxlab.passes._asserts.assumptions import assumptions
from fxlab.passes._asserts.lowering import Emitter
from fxlab.passes._asserts.plan import AssertPlan, Condition
from fxlab.passes._asserts.scopes import GraphScope
from fxlab.passes._asserts.sources import divisor_symbols, symbolic_parts, value_of


@dataclass(frozen=True)
class InsertedAsserts:
    """What `insert_runtime_asserts` did. True if it added an assert."""

    added: tuple[str, ...] = ()
    """Each new assert's condition, as Python would spell it."""
    skipped: tuple[str, ...] = ()
    """Each condition that could not be asserted, with the reason. These were also warned about."""
    assumed: tuple[str, ...] = ()
    """What tracing took for granted about the inputs' sizes. None of it is asserted, unless a check asked for it."""

    def __bool__(self) -> bool:
        return bool(self.added)


def insert_runtime_asserts(gm: fx.GraphModule | ExportedProgram, shape_env: ShapeEnv | None = None) -> InsertedAsserts:
    """Add nodes to `gm` and its nested graphs that check what `shape_env` assumed, and recompile.

    The conditions are the deferred asserts, the ranges of data-dependent symbols, and `torch._check` calls on input
    sizes. Each goes at the first point where its symbols exist, unless the graph already checks it. One that can't be
    asserted gives a `RuntimeWarning`. No existing node is changed, and if the pass raises, nothing is.

    `shape_env` defaults to the one in the nodes' metadata.
    """
    gm = gm.graph_module if isinstance(gm, ExportedProgram) else gm
    if not isinstance(gm, fx.GraphModule):
        raise TypeError(
            f"insert_runtime_asserts takes a torch.fx.GraphModule or an ExportedProgram, not {type(gm).__name__}"
        )
    shape_env = _checked_shape_env(gm, shape_env)
    if shape_env is None:
        return InsertedAsserts()
    plan = AssertPlan(gm, shape_env)
    if plan.skipped:
        listing = "".join(f"\n  {line}" for line in plan.skipped)
        warnings.warn(f"these conditions will not be checked at run time:{listing}", RuntimeWarning, stacklevel=2)
    added: list[str] = []
    created: list[fx.Node] = []
    try:
        for scope, conditions in plan.asserts.items():
            added += _emit(scope, conditions, created)
        for scope in plan.asserts:
            scope.module.recompile()
    except BaseException:
        for node in reversed(created):
            node.graph.erase_node(node)
        for scope in plan.asserts:
            scope.module.recompile()
        raise
    return InsertedAsserts(tuple(added), tuple(plan.skipped), tuple(assumptions(gm, shape_env, plan.unasserted_guards)))


def _checked_shape_env(gm: fx.GraphModule, given: ShapeEnv | None) -> ShapeEnv | None:
    if given is not None and not isinstance(given, ShapeEnv):
        raise TypeError(f"shape_env must be a ShapeEnv, not {type(given).__name__}")
    foreign = False
    for found in _shape_envs(gm):
        if given is None or found is given:
            return found
        foreign = True
    if foreign:
        raise ValueError("the symbols in the graph's metadata belong to another ShapeEnv than the one given")
    if given is not None:
        return given
    # With no symbol left in the graph, its fake tensors still know what was assumed.
    modes = (getattr(value_of(node), "fake_mode", None) for node in gm.graph.nodes)
    return next((mode.shape_env for mode in modes if mode is not None), None)


def _shape_envs(gm: fx.GraphModule) -> Iterator[ShapeEnv | None]:
    for module in gm.modules():
        if isinstance(module, fx.GraphModule):
            yield from (part.shape_env for node in module.graph.nodes for part, _ in symbolic_parts(value_of(node)))


def _emit(scope: GraphScope, conditions: list[Condition], created: list[fx.Node]) -> list[str]:
    graph = scope.module.graph
    nodes = list(graph.nodes)
    position = {node: index for index, node in enumerate(nodes)}
    last_input = max((position[node] for node in graph.find_nodes(op="placeholder")), default=-1)

    def point(symbol: sympy.Symbol) -> int:
        return max(position[scope.sources[symbol].node], last_input)

    needed = set().union(*(condition.symbols for condition in conditions))
    needed = needed.union(*(divisor_symbols(scope.sources[symbol].path, scope.shape_env) for symbol in needed))
    # A symbol is read right where it appears: later its tensor may be resized, or kept alive for nothing.
    reads, checks = defaultdict(list), defaultdict(list)
    for symbol in scope.sources:
        if symbol in needed:
            reads[point(symbol)].append(symbol)
    for condition in conditions:
        checks[max(map(point, condition.symbols), default=last_input)].append(condition)

    emitter = Emitter(graph, scope.shape_env, created)
    added = []
    for index in sorted({*reads, *checks}):
        emitter.follow(nodes[max(index, 0)])
        with graph.inserting_before(nodes[index + 1]):
            for symbol in reads[index]:
                emitter.read(symbol, scope.sources[symbol])
            added += [emitter.check(condition.expr, condition.origin.describe()) for condition in checks[index]]
    return added
