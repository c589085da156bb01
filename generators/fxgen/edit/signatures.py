"""The parameters that a call could be given, from its operator's schemas or its Python signature."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import nn

from fxgen.program.expressions import OMIT, Operation, Spelling

# What a type's text says that it takes. Schemas and annotations both spell types in these words.
_KINDS = {
    "tensor": r"Tensor", "number": r"number|Scalar\b", "bool": r"[Bb]ool", "float": r"float",
    "int": r"\bint\b|SymInt|_size_", "list": r"[Ll]ist|[Tt]uple|_size_", "optional": r"Optional|None",
}  # fmt: skip
_ROOTS = {"torch": torch, "F": nn.functional, "nn": nn}


class Parameter(NamedTuple):
    name: str
    kinds: frozenset[str]  # keys of _KINDS
    default: Any = OMIT
    keyword_only: bool = False


Signature = tuple[Parameter, ...]


def _kinds(text: str) -> frozenset[str]:
    return frozenset(kind for kind, pattern in _KINDS.items() if re.search(pattern, text))


def _of_schema(schema: Any) -> Signature:
    return tuple(
        Parameter(
            argument.name,
            _kinds(str(argument.real_type)),
            argument.default_value if argument.has_default_value() else OMIT,
            argument.kwarg_only,
        )
        for argument in schema.arguments
    )


def _of_function(fn: FunctionType) -> Signature:
    """Not from `inspect.signature`: on Python 3.14 it evaluates annotations, which may name what was never imported."""
    code, annotations = fn.__code__, {}
    with suppress(NameError):
        annotations = fn.__annotations__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(fn.__defaults__ or ())))
    defaults |= fn.__kwdefaults__ or {}
    return tuple(
        Parameter(
            name,
            _kinds(f"{annotations.get(name, '')} {type(defaults.get(name, OMIT)).__name__}"),
            defaults.get(name, OMIT),
            position >= code.co_argcount,
        )
        for position, name in enumerate(names)
    )


def _overloads(operator: Any) -> Iterator[Signature]:
    packet = isinstance(operator, torch._ops.OpOverloadPacket)
    for overload in [getattr(operator, name) for name in operator.overloads()] if packet else [operator]:
        arguments = overload._schema.arguments
        # TorchScript's own overloads take no tensor and give none.
        if "Tensor" in str(overload._schema) and not any(argument.is_out for argument in arguments):
            yield _of_schema(overload._schema)


def _named(path: str) -> Any:
    root, *rest = path.split(".")
    return reduce(lambda owner, name: getattr(owner, name, None), rest, _ROOTS.get(root))


@cache
def _signatures(path: str) -> tuple[Signature, ...]:
    target = _named(path)
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return tuple(_overloads(target))
    if isinstance(target, type):
        init = inspect.unwrap(target.__init__)  # type: ignore[misc]
        return (_of_function(init)[1:],) if isinstance(init, FunctionType) else ()
    if isinstance(target, FunctionType) and (signature := _of_function(inspect.unwrap(target))):
        return (signature,)
    *_, namespace, name = ("", *path.split("."))
    packet = getattr(torch.ops.aten, f"{namespace}_{name}", None) or getattr(torch.ops.aten, name, None)
    return tuple(_overloads(packet)) if isinstance(packet, torch._ops.OpOverloadPacket) else ()


def signatures_of(operation: Operation) -> list[Signature]:
    """Those that have a place for each of the arguments of a function, a method or a layer's constructor."""
    if operation.spelling not in (Spelling.FUNCTION, Spelling.METHOD):
        return []
    path = operation.target if operation.spelling is Spelling.FUNCTION else f"torch.Tensor.{operation.target}"
    count, keywords = len(operation.args), {key for key, _ in operation.kwargs}
    return [
        signature
        for signature in _signatures(path)
        if count <= sum(not parameter.keyword_only for parameter in signature)
        and keywords <= {parameter.name for parameter in signature[count:]}
    ]


def _required(path: str) -> list[str]:
    return [parameter.name for signature in _signatures(path) for parameter in signature if parameter.default is OMIT]


@cache
def related_layers(path: str) -> tuple[str, ...]:
    """The layers that share a base class with this one, and that need the same arguments."""
    bases = {base for base in getattr(_named(path), "__mro__", ()) if nn.Module in base.__mro__[1:]}
    return tuple(
        other
        for name in nn.modules.__all__
        if (other := f"nn.{name}") != path
        and not name.startswith(("Lazy", "Sync"))
        and not bases.isdisjoint(getattr(getattr(nn, name), "__mro__", ()))
        and _required(other) == _required(path)
    )
