"""Writing sympy expressions as graph nodes."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx
from torch.fx.experimental.sym_node import _NO_HINT, SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy.functions import FloorDiv
from torch.utils._sympy.symbol import SymT, symbol_is_type

from fxlab.passes._asserts.facts import plain_number
from fxlab.passes._asserts.sources import SymbolSource, value_key, value_of, with_original_names

aten = torch.ops.aten


class _Rule(NamedTuple):
    target: Callable[..., Any]
    text: str
    result: type | None = None  # None: float if an operand is, else the operands' own type


_MATH_NAMES = ("sqrt", "cos", "cosh", "sin", "sinh", "tan", "tanh", "asin", "acos", "atan", "log2")

# By class name, since torch creates some of these classes on the fly and adds others between releases.
_RULES = {
    "Add": _Rule(operator.add, "({} + {})"),
    "Mul": _Rule(operator.mul, "({} * {})"),
    "Pow": _Rule(operator.pow, "({} ** {})"),
    "PowByNatural": _Rule(operator.pow, "({} ** {})"),
    "FloatPow": _Rule(operator.pow, "({} ** {})", float),
    "FloorDiv": _Rule(operator.floordiv, "({} // {})"),
    "CleanDiv": _Rule(operator.floordiv, "({} // {})"),
    "IntTrueDiv": _Rule(operator.truediv, "({} / {})", float),
    "FloatTrueDiv": _Rule(operator.truediv, "({} / {})", float),
    "Mod": _Rule(operator.mod, "({} % {})"),
    "PythonMod": _Rule(operator.mod, "({} % {})"),
    "Max": _Rule(torch.sym_max, "max({}, {})"),
    "Min": _Rule(torch.sym_min, "min({}, {})"),
    "Abs": _Rule(operator.abs, "abs({})"),
    "Identity": _Rule(operator.pos, "{}"),
    "ToFloat": _Rule(torch.sym_float, "float({})", float),
    "floor": _Rule(math.floor, "floor({})", int),
    "FloorToInt": _Rule(math.floor, "floor({})", int),
    "ceiling": _Rule(math.ceil, "ceil({})", int),
    "CeilToInt": _Rule(math.ceil, "ceil({})", int),
    "TruncToInt": _Rule(math.trunc, "trunc({})", int),
    "TruncToFloat": _Rule(math.trunc, "trunc({})", int),
    "RoundToInt": _Rule(round, "round({})", int),
    "RoundDecimal": _Rule(round, "round({}, {})", float),
    "LShift": _Rule(operator.lshift, "({} << {})"),
    "RShift": _Rule(operator.rshift, "({} >> {})"),
    "BitwiseFn_bitwise_and": _Rule(operator.and_, "({} & {})"),
    "BitwiseFn_bitwise_or": _Rule(operator.or_, "({} | {})"),
    "BitwiseFn_bitwise_xor": _Rule(operator.xor, "({} ^ {})"),
    "Equality": _Rule(operator.eq, "({} == {})", bool),
    "Unequality": _Rule(operator.ne, "({} != {})", bool),
    "StrictLessThan": _Rule(operator.lt, "({} < {})", bool),
    "LessThan": _Rule(operator.le, "({} <= {})", bool),
    "StrictGreaterThan": _Rule(operator.gt, "({} > {})", bool),
    "GreaterThan": _Rule(operator.ge, "({} >= {})", bool),
    "And": _Rule(operator.and_, "({} and {})", bool),
    "Or": _Rule(operator.or_, "({} or {})", bool),
    "Xor": _Rule(operator.ne, "({} != {})", bool),
    "Not": _Rule(torch.sym_not, "(not {})", bool),
    **dict.fromkeys(("Piecewise", "Where", "ITE"), _Rule(torch.sym_ite, "({1} if {0} else {2})")),
    **{f"OpaqueUnaryFn_{name}": _Rule(getattr(torch, f"_sym_{name}"), name + "({})", float) for name in _MATH_NAMES},
}
_ASSOCIATIVE = {"Add", "Mul", "Max", "Min", "And", "Or", "Xor"}
_SYM_CLASSES = {int: torch.SymInt, float: torch.SymFloat, bool: torch.SymBool}
_INHERITED_META = ("stack_trace", "nn_module_stack", "custom")

# How to read one step of a source's path, in the graph and from an example value.
_READERS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "item": (operator.getitem, operator.getitem),
    "attribute": (getattr, getattr),
    "size": (aten.sym_size.int, lambda tensor, dim: tensor.size(dim)),
    "stride": (aten.sym_stride.int, lambda tensor, dim: tensor.stride(dim)),
    "offset": (aten.sym_storage_offset.default, lambda tensor: tensor.storage_offset()),
}


def _split(expr: sympy.Basic) -> tuple[_Rule, tuple[sympy.Basic, ...]] | None:
    """The last operation of `expr`, and its operands."""
    name, args = type(expr).__name__, expr.args
    if name == "ModularIndexing":
        return _RULES["Mod"], (FloorDiv(*args[:2]), args[2])
    if name not in _RULES:
        return None
    if name == "Piecewise":
        if args[-1].cond is not sympy.true:
            return None
        rest = args[1].expr if len(args) == 2 else sympy.Piecewise(*args[1:], evaluate=False)
        args = (args[0].cond, args[0].expr, rest)
    elif name == "Mul" and args[0].is_Rational and not args[0].is_Integer:
        # Dividing last keeps n/3 exact where 3 divides n.
        return _RULES["IntTrueDiv"], (sympy.Mul(args[0].p, *args[1:]), sympy.Integer(args[0].q))
    elif name in _ASSOCIATIVE and len(args) > 2:
        halves = args[: len(args) // 2], args[len(args) // 2 :]
        args = tuple(half[0] if len(half) == 1 else expr.func(*half, evaluate=False) for half in halves)
    return _RULES[name], args


def _is_constant(expr: sympy.Basic) -> bool:
    return expr.is_Number or expr is sympy.true or expr is sympy.false


def unsupported_part(expr: sympy.Basic) -> sympy.Basic | None:
    """A subexpression that no operator computes, if there is one."""
    if expr.is_Symbol or _is_constant(expr):
        return None
    if (split := _split(expr)) is None:
        return expr
    return next((part for part in map(unsupported_part, split[1]) if part is not None), None)


class _Lowered(NamedTuple):
    value: Any  # a node or a Python number
    pytype: type
    text: str
    is_unbacked: bool = False


class Emitter:
    """Adds nodes to one graph at its current insertion point, computing each subexpression once."""

    def __init__(self, graph: fx.Graph, shape_env: ShapeEnv, created: list[fx.Node]) -> None:
        self._graph = graph
        self._shape_env = shape_env
        self._created = created
        self._lowered: dict[sympy.Basic, _Lowered] = {}
        self._key = "val"
        self._inherited: dict[str, Any] = {}

    def follow(self, node: fx.Node) -> None:
        """Give later nodes the scope, source line and kind of example value that `node` has."""
        self._key = value_key(node)
        self._inherited = {key: node.meta[key] for key in _INHERITED_META if key in node.meta}

    def read(self, symbol: sympy.Symbol, source: SymbolSource) -> None:
        node, value = source.node, value_of(source.node)
        pytype = int if symbol.is_integer else float
        is_unbacked = symbol_is_type(symbol, (SymT.UNBACKED_INT, SymT.UNBACKED_FLOAT))
        for kind, operand in source.path:
            if kind == "integer":
                # Most conditions want only the boolean, so the integer waits until it is asked for.
                self._lowered[sympy.Eq(symbol, 1, evaluate=False)] = _Lowered(node, bool, symbol.name, is_unbacked)
                return
            if kind in _READERS:
                target, read_example = _READERS[kind]
                operands = () if kind == "offset" else (operand,)
                value = None if value is None else read_example(value, *operands)
                node = self._call(target, (node, *operands), value)
            else:
                amount = self.lower(with_original_names(operand, self._shape_env)).value
                is_last = (kind, operand) == source.path[-1]
                value = self._example(symbol if is_last else source.path[-1][1] * symbol, int, is_unbacked)
                node = self._call(operator.floordiv if kind == "divide" else operator.sub, (node, amount), value)
        self._lowered[symbol] = _Lowered(node, pytype, symbol.name, is_unbacked)

    def lower(self, expr: sympy.Basic) -> _Lowered:
        if _is_constant(expr):
            number = plain_number(expr) if expr.is_Number else bool(expr)
            return _Lowered(number, type(number), repr(number))
        if expr not in self._lowered:
            self._lowered[expr] = self._integer_of_flag(expr) if expr.is_Symbol else self._operation(expr)
        return self._lowered[expr]

    def check(self, expr: sympy.Basic, where: str) -> str:
        """Assert `expr`, and return it as Python would spell it."""
        condition = self.lower(expr)
        text = condition.text[1:-1] if condition.text.startswith("(") else condition.text
        message = f"Runtime assertion failed for expression {text}" + (f" ({where})" if where else "")
        self._call(aten._assert_scalar.default, (condition.value, message), None)
        return text

    def _integer_of_flag(self, symbol: sympy.Symbol) -> _Lowered:
        flag = self._lowered[sympy.Eq(symbol, 1, evaluate=False)]
        node = self._call(torch.sym_ite, (flag.value, 1, 0), self._example(symbol, int, flag.is_unbacked))
        return flag._replace(value=node, pytype=int)

    def _operation(self, expr: sympy.Basic) -> _Lowered:
        split = _split(expr)
        assert split is not None, "unsupported_part screens every condition"
        rule, operands = split[0], [self.lower(operand) for operand in split[1]]
        is_reciprocal = expr.is_Pow and expr.exp.is_negative
        pytype = rule.result or (
            float if is_reciprocal or any(each.pytype is float for each in operands) else operands[-1].pytype
        )
        is_unbacked = any(each.is_unbacked for each in operands)
        node = self._call(rule.target, tuple(each.value for each in operands), self._example(expr, pytype, is_unbacked))
        return _Lowered(node, pytype, rule.text.format(*(each.text for each in operands)), is_unbacked)

    def _example(self, expr: sympy.Basic, pytype: type, is_unbacked: bool) -> Any:
        """Built from the expression itself: running the operator would simplify by the very facts being asserted."""
        return _SYM_CLASSES[pytype](SymNode(expr, self._shape_env, pytype, _NO_HINT if is_unbacked else None))

    def _call(self, target: Callable[..., Any], args: tuple[Any, ...], example: Any) -> fx.Node:
        # create_node searches its arguments for raw SymInts, which costs more than the rest of it, and these hold none.
        # Only a hook needs to see them from the start.
        is_watched = bool(getattr(self._graph.owning_module, "_create_node_hooks", None))
        node = self._graph.create_node("call_function", target, args if is_watched else ())
        self._created.append(node)
        node._update_args_kwargs(args, {})
        node.meta.update(self._inherited)
        node.meta[self._key] = example
        return node
