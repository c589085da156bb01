"""Sizes: plain integers, or sympy expressions over input symbols (s0, ...) and data-dependent ones (u7, ...)."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, TypeAlias

import sympy

Size: TypeAlias = Any  # int | sympy.Expr; sympy has no types
Shape: TypeAlias = tuple[Size, ...]

INPUT_SYMBOLS = ("s0", "s1", "s2")
_SYMBOL = re.compile(r"\b[su]\d+\b")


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
    size = sympy.expand(size)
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
def floor_div(size: Size, divisor: int) -> Size:
    return size // divisor if is_static(size) else normal(sympy.floor(size / divisor))


def substitute(size: Size, bindings: Mapping[str, int]) -> Size:
    """`size` with the bound symbols replaced: an int once all are bound."""
    if is_static(size):
        return size
    return _substituted(size, tuple((name, bindings[name]) for name in symbols_in(size) if name in bindings))


@lru_cache(maxsize=16384)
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
    if not re.fullmatch(r"(floor|[su]\d+|[\d\s+\-*/()])+", text):
        raise ValueError(f"{text!r} is not a size")
    return normal(sympy.sympify(text, locals={name: symbol(name) for name in symbols_named_in(text)}))
