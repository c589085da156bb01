"""The parameters of a call, from its operator's schemas or its Python signature."""

import inspect
import re
from contextlib import suppress
from functools import cache, reduce
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch._ops import OpOverload, OpOverloadPacket

from fxgen.program.expressions import OMIT, Operation, Spelling

# A schema's word for each type, and what stands for it in a Python parameter's name, annotation or default.
_TYPES = {
    "ScalarType": r"^\w*dtype ", "MemoryFormat": r"^memory_format ", "bool": r" .*[Bb]ool",
    "number": r" .*(number|Scalar\b)", "float": r" .*float", "int": r" .*(\bint\b|SymInt|_size_)",
    "List[int]": r" .*([Ll]ist|[Tt]uple|_size_)", "Tensor": r" .*Tensor",
}  # fmt: skip
_ROOTS = {"torch": torch, "F": nn.functional, "nn": nn}
_USUAL_OVERLOADS = ("Tensor", "dim_IntList", "dim")


class Parameter(NamedTuple):
    name: str
    types: tuple[str, ...] = ()  # as a schema spells them, without "Optional". A schema gives one
    optional: bool = False  # it takes None
    default: Any = OMIT
    keyword_only: bool = False

    @property
    def type(self) -> str:
        return self.types[0] if self.types else ""


Signature = tuple[Parameter, ...]


def overload_of(target: Any) -> Any:
    """The operator of torch behind a dialect's wrapper, or else the target."""
    candidates = target, getattr(target, "_op", None), getattr(target, "_opoverload", None)
    return next((each for each in candidates if isinstance(each, OpOverload | OpOverloadPacket)), target)


def name_of_target(target: Any) -> str:
    name = getattr(overload_of(target), "__name__", str(target)).partition(".")[0]
    return "div" if name == "truediv" else name


@cache
def _of_overload(overload: OpOverload) -> Signature:
    found = []
    for item in overload._schema.arguments:
        text = str(item.real_type).replace("SymInt", "int").replace("SymBool", "bool")
        optional, default = text.startswith("Optional["), item.default_value if item.has_default_value() else OMIT
        found.append(Parameter(item.name, (text[9:-1] if optional else text,), optional, default, item.kwarg_only))
    return tuple(found)


def schema_parameters(target: Any) -> Signature:
    """Empty unless the target is one overload of an operator."""
    return _of_overload(overload) if isinstance(overload := overload_of(target), OpOverload) else ()


def _of_function(fn: FunctionType) -> Signature:
    """Not from `inspect.signature`: on Python 3.14 it evaluates annotations, which may name what was never imported."""
    code, annotations, found = fn.__code__, {}, []
    with suppress(NameError):
        annotations = fn.__annotations__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(fn.__defaults__ or ())))
    defaults |= fn.__kwdefaults__ or {}
    for position, name in enumerate(names):
        text = f"{name} {annotations.get(name, '')} {type(default := defaults.get(name, OMIT)).__name__}"
        types = tuple(word for word, pattern in _TYPES.items() if re.search(pattern, text))
        found.append(
            Parameter(name, types, "Optional" in text or "None" in text, default, position >= code.co_argcount)
        )
    return tuple(found)


def _of_operator(operator: Any) -> tuple[Signature, ...]:
    if not isinstance(operator, OpOverloadPacket):
        return (_of_overload(operator),) if isinstance(operator, OpOverload) else ()
    names = sorted(operator.overloads(), key=lambda name: name not in _USUAL_OVERLOADS)
    # TorchScript's own overloads take no tensor and give none.
    return tuple(
        _of_overload(overload)
        for overload in (getattr(operator, name) for name in names)
        if "Tensor" in str(overload._schema) and not any(item.is_out for item in overload._schema.arguments)
    )


def _named(path: str) -> Any:
    root, *rest = path.split(".")
    return reduce(lambda owner, name: getattr(owner, name, None), rest, _ROOTS.get(root))


@cache
def signatures_at(path: str) -> tuple[Signature, ...]:
    """Those of a function, an operator or a class, by its dotted name. The usual one comes first."""
    target = _named(path)
    if isinstance(target, OpOverload | OpOverloadPacket):
        return _of_operator(target)
    if isinstance(target, type):
        init = inspect.unwrap(target.__init__)  # type: ignore[misc]
        return (_of_function(init)[1:],) if isinstance(init, FunctionType) else ()
    if isinstance(target, FunctionType) and (signature := _of_function(inspect.unwrap(target))):
        return (signature,)
    *_, namespace, name = ("", *path.split("."))
    return _of_operator(getattr(torch.ops.aten, f"{namespace}_{name}", None) or getattr(torch.ops.aten, name, None))


def parameters_for(target: Any) -> Signature:
    """Those of a node's target, or of ATen's operator of its name."""
    return schema_parameters(target) or (*signatures_at(name_of_target(target)), ())[0]


def signatures_of(operation: Operation) -> list[Signature]:
    """Those that have a place for each of the arguments of a function, a method or a layer's constructor."""
    if operation.spelling not in (Spelling.FUNCTION, Spelling.METHOD):
        return []
    path = operation.target if operation.spelling is Spelling.FUNCTION else f"torch.Tensor.{operation.target}"
    count, keywords = len(operation.args), {key for key, _ in operation.kwargs}
    return [
        signature
        for signature in signatures_at(path)
        if count <= sum(not parameter.keyword_only for parameter in signature)
        and keywords <= {parameter.name for parameter in signature[count:]}
    ]


def _required(path: str) -> list[str]:
    return [parameter.name for signature in signatures_at(path) for parameter in signature if parameter.default is OMIT]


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
