"""Deciding what to assert in which graph. Nothing here changes a graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sympy
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy.symbol import SymT, symbol_is_type

from fxlab.passes._asserts.facts import (
    UNBOUNDED,
    Facts,
    Interval,
    Linear,
    NormalForm,
    as_interval,
    implied_interval,
    intersect,
)
from fxlab.passes._asserts.lowering import unsupported_part
from fxlab.passes._asserts.origins import Origin, origin_of_location, origins_of_stacks
from fxlab.passes._asserts.recording import recorded_checks
from fxlab.passes._asserts.scopes import GraphScope, Placer
from fxlab.passes._asserts.sources import original, with_original_names

_UNBACKED = (SymT.UNBACKED_INT, SymT.UNBACKED_FLOAT)


class Condition(NamedTuple):
    expr: sympy.Basic
    symbols: set[sympy.Symbol]
    origin: Origin
    is_guard: bool = False
    is_replay: bool = False  # recorded while an assert node was run, not by the user's own call


class AssertPlan:
    """`asserts` holds each graph's missing conditions; `skipped` says what can't be asserted, and why."""

    def __init__(self, gm: fx.GraphModule, shape_env: ShapeEnv) -> None:
        self.asserts: dict[GraphScope, list[Condition]] = defaultdict(list)
        self.skipped: list[str] = []
        self._shape_env = shape_env
        self._inequalities: dict[tuple[GraphScope, sympy.Basic], list[Linear]] = defaultdict(list)
        self._narrowed_in_branch: set[sympy.Symbol] = set()
        self._placed: list[tuple[Condition, GraphScope]] = []

        checks, self.unasserted_guards = _checks_and_other_guards(shape_env)
        conditions = [*checks, *_deferred_asserts(shape_env)]
        ranges = _unbacked_ranges(shape_env)
        wanted = set(ranges).union(*(condition.symbols for condition in conditions))
        # A data-dependent size may be recoverable only by dividing by an input's size.
        wanted |= {symbol for symbol in shape_env.var_to_range if not symbol_is_type(symbol, _UNBACKED)}
        self.root = GraphScope(gm, shape_env, wanted)
        self._placer = Placer(self.root)

        orphans = [condition for condition in conditions if not self._place(condition)]
        for symbol, interval in ranges.items():
            for scope in self._placer.outermost(self._placer.readers({symbol})):
                self._complete_range(scope, symbol, interval)
        self._report_orphans([orphan for orphan in orphans if not orphan.is_guard])
        self.unasserted_guards += [orphan.expr for orphan in orphans if orphan.is_guard]

    def _place(self, condition: Condition) -> bool:
        """Plan `condition`, or return False if no graph has its symbols."""
        readers = self._placer.readers(condition.symbols)
        if not readers:
            return False
        form = NormalForm(condition.expr)
        homes = self._placer.homes(form, condition.origin, readers)
        if homes != self._placer.outermost(readers):
            self._narrowed_in_branch |= condition.symbols
        if not homes:
            self._skip(condition, "it was checked inside a branch, and the graph no longer says which")
        for scope in homes:
            self._placed.append((condition, scope))
            self._add(scope, condition, form)
        return True

    def _add(self, scope: GraphScope, condition: Condition, form: NormalForm) -> None:
        if not scope.checked.covers(form):
            if (part := unsupported_part(condition.expr)) is not None:
                self._skip(condition, f"{part} has no equivalent operator")
                return
            scope.checked.add(form)
            self.asserts[scope].append(condition)
        parts = [NormalForm(part) for part in condition.expr.args] if isinstance(condition.expr, sympy.And) else []
        for part_form in parts:
            scope.checked.add(part_form)
        for each in (form, *parts):
            for inequality in each.inequalities:
                for term, _ in inequality.terms if len(inequality.terms) > 1 else ():
                    self._inequalities[scope, term].append(inequality)

    def _complete_range(self, scope: GraphScope, symbol: sympy.Symbol, interval: Interval) -> None:
        """Assert the ends of a range that the scope's other conditions don't imply.

        An implied end is worse than redundant: from `u0 <= s0` or `u0 == s0` a ShapeEnv derives bounds that rest on
        its guess that every size is at least 2.
        """
        last_step = [kind for kind, _ in scope.sources[symbol].path[-1:]]
        if symbol in self._narrowed_in_branch or (self._narrowed_in_branch and last_step == ["size"]):
            return  # the range holds in one branch only, or may be derived from one that does
        if not symbol.is_integer and symbol in self._shape_env.replacements:
            return  # an equality gave this float its range

        def interval_of(term: sympy.Basic) -> Interval:
            if any(symbol_is_type(other, _UNBACKED) for other in term.free_symbols):
                return scope.checked.interval(term)
            return as_interval(self._shape_env.bound_sympy(term))

        known = intersect(scope.checked.interval(symbol), (0, 1) if last_step == ["integer"] else UNBOUNDED)
        for inequality in self._inequalities[scope, symbol]:
            if intersect(known, interval) != known:
                known = intersect(known, implied_interval(inequality, symbol, interval_of))
        lower, upper = interval
        for relation, end, is_missing in ((sympy.Ge, lower, lower > known[0]), (sympy.Le, upper, upper < known[1])):
            if is_missing:
                expr = relation(symbol, end, evaluate=False)
                self._add(scope, Condition(expr, {symbol}, Origin()), NormalForm(expr))
        scope.checked.narrow(symbol, interval)

    def _report_orphans(self, orphans: list[Condition]) -> None:
        """Each trace of a graph or branch leaves a copy of its conditions under new names; those need no report."""
        if not orphans:
            return
        retraced = any(condition.is_replay for condition in orphans) or any(c.is_replay for c, _ in self._placed)
        twins = [condition.expr for condition, scope in self._placed if retraced or scope.parent is not None]
        twins += [expr for scope in self.root.walk() if retraced or scope.parent for expr in scope.conditions]
        anonymous_twins = Facts()
        for expr in twins:
            anonymous_twins.add(NormalForm(_anonymous(expr)))
        for orphan in orphans:
            if not anonymous_twins.covers(NormalForm(_anonymous(orphan.expr))):
                missing = sorted(str(s) for s in orphan.symbols if not self._placer.readers({s}))
                self._skip(orphan, f"no node gives {', '.join(missing)}" if missing else "no one graph has its symbols")

    def _skip(self, condition: Condition, reason: str) -> None:
        where = condition.origin.describe()
        self.skipped.append(f"{condition.expr}{f' ({where})' if where else ''}: {reason}")


def _anonymous(expr: sympy.Basic) -> sympy.Basic:
    """`expr` with its data-dependent symbols renamed by their order of creation alone."""
    symbols = [symbol for symbol in expr.free_symbols if symbol_is_type(symbol, _UNBACKED)]
    symbols.sort(key=lambda symbol: (len(symbol.name), symbol.name))
    names = {symbol: sympy.Symbol(f"_{index}", integer=symbol.is_integer) for index, symbol in enumerate(symbols)}
    # Replaying `int(flag)` spells the flag's own symbol the long way.
    if expr.has(sympy.Piecewise):
        names |= {sympy.Piecewise((1, sympy.Eq(old, 1)), (0, True)): new for old, new in names.items()}
    return expr.xreplace(names)


def _deferred_asserts(shape_env: ShapeEnv) -> Iterator[Condition]:
    deferred = [each for group in shape_env.deferred_runtime_asserts.values() for each in group]
    for each, origin in zip(deferred, origins_of_stacks([each.stack for each in deferred])):
        expr = with_original_names(each.expr, shape_env)
        if expr is not sympy.true:
            origin = origin if origin.function else _origin_from_range(each.expr, origin, shape_env)
            yield Condition(expr, expr.free_symbols, origin, is_replay=".cpp" in each.msg)


def _origin_from_range(expr: sympy.Basic, origin: Origin, shape_env: ShapeEnv) -> Origin:
    """A check that set an end of a range has left its line there."""
    for symbol, interval in NormalForm(expr).bounds:
        if symbol in shape_env.var_to_range_sloc:
            end = int(interval[0] == UNBOUNDED[0])
            locations = shape_env.var_to_range_sloc[symbol]
            found = origin_of_location(locations.upper if end else locations.lower)
            if found.is_check and interval[end] == as_interval(shape_env.var_to_range[symbol])[end]:
                return found._replace(in_branch=origin.in_branch)
    return origin


def _checks_and_other_guards(shape_env: ShapeEnv) -> tuple[list[Condition], list[sympy.Basic]]:
    """`torch._check` on input sizes leaves a guard, not a deferred assert, and a bare graph enforces no guard."""
    recorded = recorded_checks(shape_env)
    checks = [Condition(check.expr, check.expr.free_symbols, check.origin, is_guard=True) for check in recorded]
    accounted, others = {(check.origin.file, check.origin.line) for check in recorded}, []
    for guard in shape_env.guards:
        origin = origin_of_location(guard.sloc)
        if (origin.file, origin.line) in accounted:
            continue
        if origin.is_check:
            checks.append(Condition(guard.expr, guard.expr.free_symbols, origin, is_guard=True))
        else:
            others.append(guard.expr)
    return checks, others


def _unbacked_ranges(shape_env: ShapeEnv) -> dict[sympy.Symbol, Interval]:
    ranges: dict[sympy.Symbol, Interval] = {}
    for name, value_range in shape_env.var_to_range.items():
        if symbol_is_type(name, _UNBACKED) and (interval := as_interval(value_range)) != UNBOUNDED:
            symbol = original(name, shape_env)
            ranges[symbol] = intersect(ranges.get(symbol, UNBOUNDED), interval)
    return ranges
