"""Writing a call in the several ways that people do: a pass must read them all."""

import math
from collections.abc import Callable
from typing import Any

from fxgen.grow.builder import Builder, Value
from fxgen.grow.settings import Rule
from fxgen.program.records import Type

TABLE: dict[str, Rule] = {}
OMIT: Any = type("Omit", (), {"__repr__": lambda self: "OMIT"})()

_KEYWORD_ONLY = {"alpha", "beta", "dtype", "rounding_mode", "correction", "approximate", "memory_format", "stable"}


class Code(str):
    """Text that goes into the source as it is."""

    def __repr__(self) -> str:
        return str(self)


def register(name: str, family: str, build: Callable[[Builder], None], aka: str = "", **options: Any) -> None:
    assert name not in TABLE, name
    TABLE[name] = Rule(name, family, build, tuple(aka.split()), **options)


def rules(names: str, family: str, aka: str = "", **options: Any) -> Callable[[Callable[[Builder, str], None]], Any]:
    """Enters `build(builder, name)` in the table under each of the names."""

    def enter(build: Callable[[Builder, str], None]) -> Any:
        for name in names.split():
            register(name, family, lambda b, name=name: build(b, name), aka, **options)  # type: ignore[misc]
        return build

    return enter


def text(value: Any) -> str:
    if isinstance(value, Value):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, list):
        return f"[{', '.join(map(text, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(text, value))}{',' * (len(value) == 1)})"
    return repr(value)


def dtype_code(dtype: str) -> Code:
    return Code(f"torch.{dtype}")


def size_code(x: Value, dim: int) -> Any:
    """A dimension's size as the program would get it: a literal if it is fixed, else read from `x`."""
    return x.shape[dim] if type(x.shape[dim]) is int else Code(f"{x}.shape[{dim}]")


def shape_code(x: Value) -> list[Any]:
    return [size_code(x, dim) for dim in range(x.rank)]


def keywords(**options: Any) -> str:
    return "".join(f", {key}={text(value)}" for key, value in options.items() if value is not OMIT)


def call(b: Builder, name: str, *args: Any, forms: str = "torch method", **options: Any) -> str:
    """`name(*args, **options)` as a function of a namespace in `forms`, or as a method.

    `options` follow the signature's order, so leading ones can go by position.
    """
    spelled, named = list(args), dict(options)
    if any(value is not OMIT for value in options.values()) and b.choose("by_position", [False, True]):
        for key, value in options.items():
            if value is OMIT or key in _KEYWORD_ONLY:
                break
            spelled.append(named.pop(key))
    form = b.choose("form", forms.split())
    owner = text(spelled.pop(0)) if form == "method" else form
    return f"{owner}.{name}({(', '.join(map(text, spelled)) + keywords(**named)).removeprefix(', ')})"


def given(value: Any, default: Any) -> Any:
    return default if value is OMIT else value


def like(x: Value, dtype: str | None = None) -> Type:
    return Type(x.shape, dtype or x.dtype)
