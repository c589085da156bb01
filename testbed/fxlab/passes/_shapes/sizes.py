"""Symbolic sizes that remember their arithmetic and comparisons, which cost a `SymInt` up to a millisecond each."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch


def _arithmetic(function: Callable[[Any, Any], Any], *, neutral: int | None, reflected: bool = False) -> Any:
    def method(self: "Size", other: Any) -> Any:
        if type(other) is int and other == neutral:
            return self
        if type(other) is not int and type(other) is not Size:
            return NotImplemented
        if (function, other, reflected) not in self._known:
            operands = (as_torch(other), self.symint) if reflected else (self.symint, as_torch(other))
            self._known[function, other, reflected] = self._table.of(function(*operands))
        return self._known[function, other, reflected]

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    def method(self: "Size", other: Any) -> Any:
        if other is self:
            return function(0, 0)
        if type(other) is int and other < self._least:
            return function(1, 0)
        if type(other) is not int and type(other) is not Size:
            return NotImplemented
        if (function, other) not in self._known:
            self._known[function, other] = bool(function(self.symint, as_torch(other)))
        return self._known[function, other]

    return method


class Size:
    """Used like an integer. As with a `SymInt`, a comparison that could go either way adds a guard."""

    __slots__ = ("_known", "_least", "_table", "example", "symint")

    def __init__(self, symint: torch.SymInt, table: "SizeTable") -> None:
        self.symint = symint
        self.example: int | None = symint.node.hint  # None if it depends on data
        self._table = table
        self._least = _lower_bound(symint.node.expr, symint.node.shape_env)
        self._known: dict[Any, Any] = {}

    __add__ = __radd__ = _arithmetic(operator.add, neutral=0)
    __mul__ = __rmul__ = _arithmetic(operator.mul, neutral=1)
    __sub__ = _arithmetic(operator.sub, neutral=0)
    __rsub__ = _arithmetic(operator.sub, neutral=None, reflected=True)
    __floordiv__ = _arithmetic(operator.floordiv, neutral=1)
    __rfloordiv__ = _arithmetic(operator.floordiv, neutral=None, reflected=True)
    __mod__ = _arithmetic(operator.mod, neutral=None)
    __rmod__ = _arithmetic(operator.mod, neutral=None, reflected=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return self != 0


def _lower_bound(expr: Any, shape_env: Any) -> float:
    """Exact for a product of positive symbols and numbers, and minus infinity for anything else."""
    if expr.is_Mul:
        bounds = [_lower_bound(factor, shape_env) for factor in expr.args]
        return math.prod(bounds) if min(bounds) > 0 else -math.inf
    if expr.is_Symbol and expr in shape_env.var_to_range:
        expr = shape_env.var_to_range[expr].lower
    return int(expr) if expr.is_Integer else -math.inf


class SizeTable:
    """One `Size` for each expression."""

    def __init__(self) -> None:
        self._sizes: dict[Any, Size] = {}

    def of(self, size: Any) -> Any:
        """An integer if the `SymInt` has turned out to be one. Given a `Size`, its simplest form by now."""
        if type(size) is int:
            return size
        symint = as_torch(size)
        expr = symint.node.expr
        if expr.is_Integer:
            return int(expr)
        if expr not in self._sizes:
            self._sizes[expr] = Size(symint, self)
        return self._sizes[expr]


def as_torch(size: Any) -> Any:
    return size.symint if type(size) is Size else size


def example_of(size: Any) -> Any:
    return size.example if type(size) is Size else size
