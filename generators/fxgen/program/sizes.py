"""Sizes: plain integers, or sympy expressions over input symbols (s0, ...) and data-dependent ones (u7, ...)."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import product as combinations
from typing import Any, TypeAlias

import sympy

Size: TypeAlias = Any  # int | sympy.Expr; sympy has no types
Shape: TypeAlias = tuple[Size, ...]

INPUT_SYMBOLS = ("s0", "s1", "s2", "s3", "s4", "s5")
_SYMBOL = re.compile(r"\b[su]\d+\b")
_STEPS_UP = (*range(8), 10_000)  # from a symbol's least value: past every modulus and literal, and then far
_MOST_SEARCHED = 3  # symbols


class _Plain(sympy.Function):
    """A function of integers that simplifies nothing. Sympy's own take a millisecond to build."""

    is_integer = True

    @classmethod
    def eval(cls, *args: Size) -> Size:
        return sympy.Integer(_FUNCTIONS[cls.__name__](*map(int, args))) if all(n.is_Integer for n in args) else None


class Min(_Plain):
    pass


class Max(_Plain):
    pass


class Mod(_Plain):
    pass


_FUNCTIONS: dict[str, Any] = {"Min": min, "Max": max, "Mod": operator.mod, "floor": math.floor, "math": math}


@cache
def symbol(name: str) -> Size:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def is_static(size: Size) -> bool:
    return type(size) is int


def normal(size: Size) -> Size:
    """One spelling for equal sizes, so that `==` decides."""
    return size if type(size) is int else _expanded(size)


@lru_cache(maxsize=4096)
def _expanded(size: Size) -> Size:
    size = size.expand(power_base=False, power_exp=False, log=False, basic=False)
    return int(size) if size.is_Integer else size


@lru_cache(maxsize=4096)
def symbols_in(size: Size) -> tuple[str, ...]:
    return () if is_static(size) else tuple(sorted(s.name for s in size.free_symbols))


def symbols_named_in(text: str) -> list[str]:
    return _SYMBOL.findall(text)


def depends_on_data(size: Size) -> bool:
    return type(size) is not int and any(name[0] == "u" for name in symbols_in(size))


def product(shape: Iterable[Size]) -> Size:
    return _product(tuple(shape))


@lru_cache(maxsize=4096)
def _product(shape: Shape) -> Size:
    return normal(math.prod(shape))


@lru_cache(maxsize=4096)
def floor_div(size: Size, divisor: Size) -> Size:
    return size // divisor if is_static(size) and is_static(divisor) else normal(sympy.floor(size / divisor))


@lru_cache(maxsize=4096)
def _compiled(formula: Size | str) -> Any:
    return compile(sympy.sstr(formula, order="none"), "<formula>", "eval")


def evaluate(formula: Size | str, bindings: Mapping[str, Any]) -> Any:
    """A size, or the source of a condition on sizes, with all its symbols bound."""
    return eval(_compiled(formula), _FUNCTIONS, bindings)


def lowest(size: Size, minimums: Mapping[str, int]) -> float:
    """The least that `size` can be, given the least of each symbol. Minus infinity if that is too hard to tell."""
    return size if is_static(size) else _lowest(size, tuple(minimums.get(name, 0) for name in symbols_in(size)))


@lru_cache(maxsize=4096)
def _lowest(size: Size, least: tuple[int, ...]) -> float:
    names = symbols_in(size)
    if _only_grows(size):
        return evaluate(size, dict(zip(names, least)))
    if len(names) > _MOST_SEARCHED:
        return -math.inf
    points = combinations(*([low + step for step in _STEPS_UP] for low in least))
    return min(evaluate(size, dict(zip(names, point))) for point in points)


def _only_grows(size: Size) -> bool:
    if size.is_Mul or size.is_Pow:
        return all(part.is_Symbol or (part.is_Number and part > 0) for part in size.args)
    return not isinstance(size, Mod) and all(map(_only_grows, size.args))


def smaller(first: Size, second: Size) -> Size:
    return _extreme(Min, normal(first), normal(second))


def larger(first: Size, second: Size) -> Size:
    return _extreme(Max, normal(first), normal(second))


@lru_cache(maxsize=4096)
def _extreme(kind: Any, first: Size, second: Size) -> Size:
    for low, high in ((first, second), (second, first)):
        if lowest(normal(high - low), {}) >= 0:
            return low if kind is Min else high
    return kind(*sorted((first, second), key=str))


def remainder(size: Size, divisor: Size) -> Size:
    return normal(Mod(size, divisor))


def substitute(size: Size, bindings: Mapping[str, int]) -> Size:
    """`size` with the bound symbols replaced: an int once all are bound."""
    if is_static(size):
        return size
    return _substituted(size, tuple((name, bindings[name]) for name in symbols_in(size) if name in bindings))


@lru_cache(maxsize=4096)
def _substituted(size: Size, bindings: tuple[tuple[str, int], ...]) -> Size:
    return normal(size.xreplace({symbol(name): sympy.Integer(value) for name, value in bindings}))


def concrete(shape: Shape, bindings: Mapping[str, int]) -> Shape:
    return tuple(substitute(size, bindings) for size in shape)


def broadcast(first: Shape, second: Shape) -> Shape | None:
    """The broadcast shape, or None unless the two broadcast whatever the symbols are."""
    if len(first) < len(second):
        first, second = second, first
    result = list(first)
    for position, size in enumerate(second, len(first) - len(second)):
        if result[position] == 1:
            result[position] = size
        elif size != 1 and size != result[position]:
            return None
    return tuple(result)


def with_dim(shape: Shape, dim: int, *sizes: Size) -> Shape:
    """`shape` with one dimension replaced by any number of others."""
    dim %= len(shape)
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def dump(size: Size) -> int | str:
    return size if is_static(size) else str(size)


def parse(text: int | str) -> Size:
    if isinstance(text, int):
        return text
    if not re.fullmatch(r"(floor|Min|Max|Mod|[su]\d+|[\d\s+\-*/(),])+", text):
        raise ValueError(f"{text!r} is not a size")
    names = {name: symbol(name) for name in symbols_named_in(text)} | {"Min": Min, "Max": Max, "Mod": Mod}
    return normal(sympy.sympify(text, locals=names))
