"""What a set of conditions guarantees, so that none is asserted twice."""

import math
import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy.numbers import int_oo

from fxlab.passes._asserts.sources import SYM_TYPES, value_of, with_original_names

aten = torch.ops.aten

Interval = tuple[float, float]
UNBOUNDED: Interval = (-math.inf, math.inf)

_ASSERTS = {aten._assert_scalar.default, aten._assert_scalar, torch._assert_scalar, torch._assert, torch._check}
# Range constraint -> the lower bound that it has when given none.
_CONSTRAINTS = {
    aten.sym_constrain_range.default: None,
    torch.sym_constrain_range: None,
    aten.sym_constrain_range_for_size.default: 0,
    torch.sym_constrain_range_for_size: 0,
}
_SYNONYMS = {"PythonMod": "Mod", "CleanDiv": "FloorDiv"}
_COMPARISONS = {
    operator.eq: sympy.Eq,
    operator.ne: sympy.Ne,
    operator.lt: sympy.Lt,
    operator.le: sympy.Le,
    operator.gt: sympy.Gt,
    operator.ge: sympy.Ge,
}


class Linear(NamedTuple):
    """The condition `sum(coefficient * term) + constant <relation> 0`."""

    relation: str  # "<", "<=", "==" or "!="
    terms: frozenset[tuple[sympy.Basic, Any]]
    constant: Any

    def negated(self) -> "Linear":
        return Linear(self.relation, frozenset((term, -factor) for term, factor in self.terms), -self.constant)


def plain_number(number: sympy.Basic) -> Any:
    if number is int_oo or number is -int_oo:
        return math.inf if number is int_oo else -math.inf
    return int(number) if number.is_Integer else float(number)


def _linear(expr: sympy.Basic) -> Linear | None:
    if not expr.is_Relational or not all(isinstance(side, sympy.Expr) for side in expr.args):
        return None
    relation, sign = {">": ("<", -1), ">=": ("<=", -1)}.get(expr.rel_op, (expr.rel_op, 1))
    terms: dict[sympy.Basic, Any] = {}
    for side, side_sign in zip(expr.args, (sign, -sign)):
        for summand in sympy.Add.make_args(side):
            factor, term = summand.as_coeff_Mul()
            terms[term] = terms.get(term, 0) + side_sign * plain_number(factor)
    constant = terms.pop(sympy.S.One, 0)
    if (
        relation == "<"
        and all(type(n) is int for n in (constant, *terms.values()))
        and all(t.is_integer for t in terms)
    ):
        relation, constant = "<=", constant + 1
    return Linear(relation, frozenset(item for item in terms.items() if item[1]), constant)


def _structure(expr: sympy.Basic) -> Hashable:
    """`n % 2` is one function while the sign of `n` is unknown and another after, so the two are merged."""
    if not expr.args:
        return expr
    name = type(expr).__name__
    return _SYNONYMS.get(name, name), *map(_structure, expr.args)


def _linear_key(linear: Linear) -> Hashable:
    return linear.relation, frozenset((_structure(term), factor) for term, factor in linear.terms), linear.constant


class NormalForm:
    """A condition in a shape that is the same however it was spelled: `u0 > 2` has the key of `3 <= u0`."""

    def __init__(self, expr: sympy.Basic) -> None:
        linear = _linear(expr)
        self.key: Hashable = _structure(expr) if linear is None else _linear_key(linear)
        # The inequalities `... <= 0` over integers that the condition amounts to.
        self.inequalities: tuple[Linear, ...] = ()
        # Those with a single term, as intervals.
        self.bounds: list[tuple[sympy.Basic, Interval]] = []
        if linear is None:
            return
        if linear.relation in ("==", "!="):
            self.key = frozenset((self.key, _linear_key(linear.negated())))
        if linear.relation in ("==", "<=") and all(type(f) is int and t.is_integer for t, f in linear.terms):
            self.inequalities = (linear, linear.negated()) if linear.relation == "==" else (linear,)
        if len(linear.terms) == 1:
            ((term, _),) = linear.terms
            self.bounds = [(term, implied_interval(each, term, lambda _: UNBOUNDED)) for each in self.inequalities]


def implied_interval(inequality: Linear, symbol: sympy.Basic, interval_of: Callable[[Any], Interval]) -> Interval:
    """The bound that `inequality` puts on `symbol`, given bounds on its other terms."""
    own, rest = 0, inequality.constant
    for term, factor in inequality.terms:
        if term == symbol:
            own = factor
        else:
            rest += min(factor * end for end in interval_of(term))
    if own == 0 or not math.isfinite(rest):
        return UNBOUNDED
    return (-math.inf, -rest // own) if own > 0 else (-(rest // own), math.inf)


def intersect(first: Interval, second: Interval) -> Interval:
    return max(first[0], second[0]), min(first[1], second[1])


def as_interval(value_range: Any) -> Interval:
    """A ShapeEnv's range, in which the largest 64-bit integers stand for no bound."""
    lower, upper = plain_number(value_range.lower), plain_number(value_range.upper)
    huge = sys.maxsize - 1 if value_range.is_int else math.inf
    return -math.inf if lower <= -huge else lower, math.inf if upper >= huge else upper


class Facts:
    """Conditions known to be checked, and the bounds that they put on single integer terms."""

    def __init__(self) -> None:
        self._keys: set[Hashable] = set()
        self._intervals: dict[sympy.Basic, Interval] = {}

    def interval(self, term: sympy.Basic) -> Interval:
        return self._intervals.get(term, UNBOUNDED)

    def narrow(self, term: sympy.Basic, interval: Interval) -> None:
        self._intervals[term] = intersect(self.interval(term), interval)

    def add(self, form: NormalForm) -> None:
        self._keys.add(form.key)
        for term, interval in form.bounds:
            self.narrow(term, interval)

    def covers(self, form: NormalForm) -> bool:
        if form.key in self._keys:
            return True
        bounds = form.bounds
        return bool(bounds) and all(intersect(self.interval(t), bound) == self.interval(t) for t, bound in bounds)


def first_argument(node: fx.Node) -> Any:
    return (
        node.args[0] if node.args else next((v for k, v in node.kwargs.items() if k in ("cond", "self", "size")), None)
    )


def conditions_computed_by(node: Any, shape_env: ShapeEnv) -> list[sympy.Basic]:
    """The spellings of the condition in `node`. Its own metadata often just says True, so its operands are read too."""
    if not isinstance(node, fx.Node) or not isinstance(value_of(node), (torch.SymBool, bool)):
        return []
    spellings = [_expression(node, shape_env)]
    if node.op == "call_function" and node.target in _COMPARISONS:
        left, right = (_expression(operand, shape_env) for operand in node.args)
        if isinstance(left, sympy.Expr) and isinstance(right, sympy.Expr):
            spellings.append(_COMPARISONS[node.target](left, right, evaluate=False))
    spellings += [part for whole in spellings if isinstance(whole, sympy.And) for part in whole.args]
    return [spelling for spelling in spellings if spelling is not None and spelling.free_symbols]


def _expression(operand: Any, shape_env: ShapeEnv) -> sympy.Basic | None:
    if isinstance(operand, fx.Node) and operand.target is torch.sym_ite and operand.args[1:] == (1, 0):
        boolean: Any = operand.args[0]
        flag = _expression(boolean, shape_env)
        is_own_symbol = isinstance(flag, sympy.Eq) and "unbacked_bindings" in boolean.meta
        if flag is not None and is_own_symbol and flag.lhs.is_Symbol and flag.rhs == 1:
            return flag.lhs
    value = value_of(operand) if isinstance(operand, fx.Node) else operand
    if isinstance(value, SYM_TYPES) and getattr(value.node, "shape_env", None) is shape_env:
        return with_original_names(value.node._expr, shape_env)
    return sympy.sympify(value) if type(value) in (int, float) and not math.isnan(value) else None


def checked_conditions(graph: fx.Graph, shape_env: ShapeEnv) -> list[sympy.Basic]:
    """What the assert and range-constraint nodes already in `graph` check."""
    conditions: list[sympy.Basic] = []
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        if node.target in _ASSERTS:
            conditions += conditions_computed_by(first_argument(node), shape_env)
        elif node.target in _CONSTRAINTS and (value := _expression(first_argument(node), shape_env)) is not None:
            lower, upper = node.kwargs.get("min"), node.kwargs.get("max")
            ends = ((sympy.Ge, _CONSTRAINTS[node.target] if lower is None else lower), (sympy.Le, upper))
            conditions += [relation(value, end, evaluate=False) for relation, end in ends if type(end) is int]
    return conditions
