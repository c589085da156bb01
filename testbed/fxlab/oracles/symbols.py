"""The values that a graph's symbols take in one real run. Reproducers embed this."""

import math
from collections.abc import Iterator
from typing import Any

import sympy
import torch


class Symbols:
    """A symbol takes its value from the first record that tells it. Every later record is held to that."""

    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}
        self.unknowns: set[Any] = set()  # the symbols that stand for data
        self.last_unknowns: set[Any] = set()  # those in the records read since this was last emptied
        self.place: Any = None  # the graph that is running
        self.places: dict[Any, Any] = {}  # where each symbol got its value
        self.waiting: list[tuple[Any, Any]] = []  # expressions with open symbols, and what each must come to
        self.shape_env: Any = None

    def bind(self, symbol: Any, real: Any) -> bool:
        """False if the symbol has another value."""
        if not isinstance(real, int | float):
            return False
        if isinstance(real, float) and not math.isfinite(real):
            return True
        self.places.setdefault(symbol, self.place)
        self.unknowns.update([symbol] * (not symbol.name.startswith("s")))
        return self.same(self.values.setdefault(symbol, sympy.sympify(real + 0)), real)

    def forget_those_of(self, place: Any) -> None:
        for symbol in [symbol for symbol, where in self.places.items() if where is place]:
            del self.places[symbol], self.values[symbol]

    def same(self, value: Any, real: Any) -> bool:
        if value in (sympy.true, sympy.false):
            return bool(value) == real
        return int(value) == real if value.is_Integer else math.isclose(float(value), real, rel_tol=1e-6)

    def put_in(self, expression: Any) -> Any:
        try:
            return sympy.sympify(expression.xreplace(self.values))
        except (ArithmeticError, AssertionError, TypeError):  # torch's functions refuse what they take for impossible
            return sympy.nan

    def solves(self, expression: Any, real: Any) -> bool | None:
        """Whether the expression can have this value, which may then give a symbol its own. None if that is open."""
        value = self.put_in(expression)
        if not value.free_symbols:
            return value is not sympy.nan and self.same(value, real)
        symbol, *others = value.free_symbols
        if others or not isinstance(value, sympy.Expr):
            return None
        if value is symbol:
            return self.bind(symbol, real)
        shift, scaled = value.as_coeff_Add()
        scale, rest = scaled.as_coeff_Mul()
        if rest is not symbol or not symbol.is_integer:
            return None
        root = (real - shift) / scale
        return bool(root.is_Integer) and self.bind(symbol, int(root))

    def agree(self, recorded: Any, real: Any) -> bool:
        """Whether a recorded size or number can be the real one."""
        if isinstance(real, float) and not math.isfinite(real):
            return True
        if not isinstance(recorded, torch.SymInt | torch.SymFloat | torch.SymBool):
            return isinstance(recorded, int | float) and math.isclose(recorded, real, rel_tol=1e-6)
        node = recorded.node
        if not hasattr(node, "_expr"):  # a constant, or the length of a jagged tensor
            return True
        self.shape_env = node.shape_env
        # Both what was written, and what the ShapeEnv has since made of it.
        for expression in dict.fromkeys((node._expr, node.expr)):
            unknowns = {symbol for symbol in expression.free_symbols if not symbol.name.startswith("s")}
            self.unknowns |= unknowns
            self.last_unknowns |= unknowns
            if (verdict := self.solves(expression, real)) is None:
                self.waiting.append((expression, real))
            elif not verdict:
                return False
        return self.is_in_range(node._expr, real)

    def is_in_range(self, expression: Any, real: Any) -> bool:
        limits = self.shape_env.var_to_range.get(expression) if expression in self.unknowns else None
        return limits is None or not limits.is_int or bool(limits.lower <= int(real) <= limits.upper)

    def refuted(self) -> Iterator[tuple[Any, Any]]:
        """The waiting expressions that have now turned out false."""
        waiting, self.waiting = self.waiting, []
        for expression, real in waiting:
            if (verdict := self.solves(expression, real)) is None:
                self.waiting.append((expression, real))
            elif not verdict:
                yield f"{expression} = {self.put_in(expression)}", real

    def shown(self, recorded: Any) -> Any:
        if (expression := getattr(getattr(recorded, "node", None), "expr", None)) is None:
            return recorded
        value, limits = self.put_in(expression), recorded.node.shape_env.var_to_range.get(expression)
        if limits is not None and limits.is_int and value.is_Integer and not limits.lower <= value <= limits.upper:
            return sympy.Symbol(f"{expression} from {limits.lower} to {limits.upper}")
        return value if value == expression else sympy.Symbol(f"{expression} = {value}")
