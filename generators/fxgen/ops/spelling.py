"""Writing a call in the several ways that people do: a pass must read them all."""

from collections.abc import Callable
from typing import Any

import torch

from fxgen.grow.builder import Builder, Value
from fxgen.grow.settings import Rule
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling, filled, source
from fxgen.program.parsing import template
from fxgen.program.records import Type
from fxgen.program.signature import PASSED

TABLE: dict[str, Rule] = {}

_KEYWORD_ONLY = {"alpha", "beta", "dtype", "rounding_mode", "correction", "approximate", "memory_format", "stable"}


def register(name: str, family: str, build: Callable[[Builder], None], aka: str = "", **options: Any) -> None:
    assert name not in TABLE, name
    options.setdefault("data_sized", True)
    TABLE[name] = Rule(name, family, build, tuple(aka.split()), **options)


def rules(names: str, family: str, aka: str = "", **options: Any) -> Callable[[Callable[[Builder, str], None]], Any]:
    """Enters `build(builder, name)` in the table under each of the names. Several of these may be stacked."""

    def enter(build: Callable[[Builder, str], None]) -> Any:
        for name in names.split():
            register(name, family, lambda b, name=name: build(b, name), aka, **options)  # type: ignore[misc]
        return build

    return enter


def argument(value: Any) -> Any:
    """`value` as a step holds it: with a reference for each of the builder's values."""
    kind = type(value)
    if kind is Value:
        return Ref(value.id)
    return kind(map(argument, value)) if kind is tuple or kind is list else value


def _operation(spelling: Spelling, target: str, args: tuple[Any, ...], options: dict[str, Any]) -> Operation:
    kwargs = tuple([(key, argument(value)) for key, value in options.items() if value is not OMIT]) if options else ()
    return Operation(spelling, target, tuple(map(argument, args)), kwargs)


def function(name: str, /, *args: Any, **options: Any) -> Operation:
    return _operation(Spelling.FUNCTION, name, args, options)


def method(name: str, /, *args: Any, **options: Any) -> Operation:
    return _operation(Spelling.METHOD, name, args, options)


def layer_call(layer: Value, /, *args: Any, **options: Any) -> Operation:
    return _operation(Spelling.LAYER, "", (layer, *args), options)


def absent(b: Builder) -> Any:
    """An optional argument that is left out, or is a None that the caller passes."""
    return function(PASSED, None) if b.passes(0.8) else OMIT


def attribute(x: Any, name: str) -> Operation:
    return _operation(Spelling.ATTRIBUTE, name, (x,), {})


def infix(name: str, *operands: Any) -> Operation:
    """One of Python's operators, by its name in the `operator` module."""
    return _operation(Spelling.OPERATOR, name, operands, {})


def indexed(x: Any, index: Any, dim: int = 0) -> Operation:
    """`x[:, :, index]`, with the index in place `dim`."""
    return _operation(Spelling.SUBSCRIPT, "getitem", (x, (*[slice(None)] * dim, index) if dim else index), {})


def assignment(name: str, place: Any, value: Any) -> Operation:
    """`place = value` for "setitem"; `place += value` for "add", and so on."""
    return _operation(Spelling.ASSIGNMENT, name, (place, value), {})


def formula(text: str, *operands: Any, **named: Any) -> Operation:
    """A row of a table, such as `{0} % 2 == {k}`, with arguments in its gaps."""
    gaps = {str(position): operand for position, operand in enumerate(operands)} | named
    return filled(template(text), {gap: argument(value) for gap, value in gaps.items()})


def torch_constant(name: Any) -> Any:
    """The dtype or memory format of this name. OMIT stays."""
    return name if name is OMIT else getattr(torch, name)


def size_argument(x: Value, dim: int) -> Any:
    """A dimension's size as the program would get it: a literal if it is fixed, else read from `x`."""
    return x.shape[dim] if type(x.shape[dim]) is int else indexed(attribute(x, "shape"), dim)


def shape_arguments(x: Value) -> list[Any]:
    return [size_argument(x, dim) for dim in range(x.rank)]


def constructor(name: str, /, *args: Any, **options: Any) -> str:
    """The source that makes an `nn` layer."""
    return source(function(f"nn.{name}", *args, **options))


def call(b: Builder, name: str, *args: Any, forms: str = "torch method", **options: Any) -> Operation:
    """`name(*args, **options)` as a function of a namespace in `forms`, or as a method.

    `options` follow the signature's order, so leading ones can go by position.
    """
    named = {key: value for key, value in options.items() if value is not OMIT} if options else options
    if len(named) > 0 and b.choose("by_position", [False, True]):
        for key, value in options.items():
            if value is OMIT or key in _KEYWORD_ONLY:
                break
            args += (named.pop(key),)
    form = b.choose("form", forms.split())
    if form == "method":
        return _operation(Spelling.METHOD, name, args, named)
    return _operation(Spelling.FUNCTION, f"{form}.{name}", args, named)


def given(value: Any, default: Any) -> Any:
    return default if value is OMIT else value


def like(x: Value, dtype: str | None = None) -> Type:
    return Type(x.shape, dtype or x.dtype)
