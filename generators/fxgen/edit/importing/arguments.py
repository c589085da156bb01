"""The arguments of an imported call, given or left out, and the other values that each could have."""

import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from fxgen.edit.importing.spelling import name_of_target, schema_of
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling, is_literal

# These say where a result lives or how it is made, and not what it is.
_LEFT_ALONE = frozenset(("layout", "device", "pin_memory", "generator", "out", "non_blocking", "requires_grad"))
_DTYPES = [getattr(torch, name) for name in dt.ALL]
_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last]
_WORDS = [("floor", "trunc"), ("none", "tanh"), ("constant", "reflect", "replicate"), ("sum", "prod", "amax", "mean")]
_WORDS_BY_NAME = {"rounding_mode": "floor", "approximate": "none", "mode": "constant", "reduce": "sum"}
# A value of each type in a schema, from which those of an argument that has none are derived.
TYPICAL = {
    "bool": False, "int": 0, "SymInt": 0, "float": 1.0, "number": 1, "ScalarType": torch.float32,
    "MemoryFormat": torch.contiguous_format, "List[int]": [0], "List[SymInt]": [1],
}  # fmt: skip


class Tensor(NamedTuple):
    """As an argument's value: a tensor, whichever it is."""

    def __repr__(self) -> str:
        return "tensor"


TENSOR = Tensor()


class Parameter(NamedTuple):
    name: str
    type: str = ""  # as the schema has it, without "Optional"
    optional: bool = False  # it takes None
    default: Any = OMIT
    keyword_only: bool = False


class Argument(NamedTuple):
    parameter: Parameter
    place: int | str  # its position or its keyword
    value: Any  # OMIT if it is left out


def parameters_of(schema: Any) -> list[Parameter]:
    found = []
    for item in schema.arguments:
        kind = str(item.real_type)
        optional = kind.startswith("Optional[")
        default = item.default_value if item.has_default_value() else OMIT
        found.append(Parameter(item.name, kind[9:-1] if optional else kind, optional, default, item.kwarg_only))
    return found


@lru_cache(maxsize=2048)
def _parameters(target: str) -> tuple[list[Parameter], bool]:
    """Those of the operator, or of ATen's that has the function's name; and whether it is pointwise."""
    path = target.removeprefix("torch.ops.") if target.startswith("torch.ops.") else f"aten.{target.split('.')[-1]}"
    try:
        found = operator.attrgetter(path)(torch.ops)
        if isinstance(found, torch._ops.OpOverloadPacket):
            names = found.overloads()
            found = getattr(found, next((name for name in ("Tensor", "dim_IntList", "dim") if name in names), names[0]))
        return parameters_of(found._schema), torch.Tag.pointwise in found.tags
    except AttributeError:
        return [], False


def parameters_for(target: Any) -> list[Parameter]:
    """Those of a node's target, as far as they are known."""
    schema = schema_of(target)
    return parameters_of(schema) if schema else _parameters(name_of_target(target))[0]


def _is_variable(value: Any) -> bool:
    return all(type(item) is int for item in value) if type(value) in (list, tuple) else is_literal(value)


def arguments_of(operation: Operation) -> list[Argument]:
    """Those that may change: literals, what is left out, and tensors for which a number or None may stand."""
    is_call = operation.spelling in (Spelling.FUNCTION, Spelling.METHOD)
    if operation.spelling is Spelling.ASSIGNMENT or operation.target in ("torch.cond", "torch._check"):
        return []
    parameters, pointwise = _parameters(operation.target) if is_call else ([], operation.spelling is Spelling.OPERATOR)
    positional, named = [item for item in parameters if not item.keyword_only], {item.name: item for item in parameters}
    given = [
        Argument(positional[place] if place < len(positional) else Parameter(f"argument{place}"), place, value)
        for place, value in enumerate(operation.args)
    ]
    given += [Argument(named.get(key, Parameter(key)), key, value) for key, value in operation.kwargs]
    taken = {argument.parameter.name for argument in given}
    found = [Argument(item, item.name, OMIT) for item in parameters if item.default is not OMIT]
    found = [argument for argument in found if argument.parameter.name not in taken]
    for argument in given:
        if _is_variable(argument.value):
            found.append(argument)
        elif isinstance(argument.value, Ref) and (argument.parameter.optional or (pointwise and argument.place == 1)):
            found.append(argument._replace(value=TENSOR))
    return [argument for argument in found if argument.parameter.name not in _LEFT_ALONE]


def _integers(value: int, shape: Sequence[int]) -> list[int]:
    """It may be a dimension, spelled from either end, or a bound, inside the size or past it."""
    size, rank = max(shape, default=2), len(shape)
    return [0, 1, -1, 2, -2, value + 1, value - 1, value - rank, rank - 1, size, size + 1, -size - 1]


def _lists(value: Sequence[int], shape: Sequence[int]) -> list[Any]:
    items = list(value)
    found = [items[::-1], items[1:], items[1:] + items[:1], [1, *items], [*items, 1], [n - len(shape) for n in items]]
    found += [[n] * len(items) for n in (1, 2)]
    for position, item in enumerate(items):
        found += [[*items[:position], other, *items[position + 1 :]] for other in (-1, 1, item + 1, item - 1)]
    return [type(value)(other) for other in found]  # type: ignore[call-arg]


def _like(value: Any, parameter: Parameter, shape: Sequence[int]) -> list[Any]:
    name = parameter.name
    if type(value) is bool:
        return [False, True]
    if type(value) in (int, float) and ("scale" in name or "eps" in name):  # only a positive one has a meaning
        return [1.0, 0.5, 2.0, value * 3, value / 4]
    if type(value) is int and name.startswith("quant_"):  # the range may shrink, but must stay one
        return [value // 2, value + (1 if name.endswith("min") else -1)]
    if type(value) is float or (type(value) is int and parameter.type in ("number", "Tensor")):
        return [0, 1, 2, -1, 0.0, 1.0, 0.5, -2.5, float(value), -value, value * 3]
    if type(value) is int:
        return [*_integers(value, shape), *[float(value)] * (not parameter.type)]
    if type(value) in (list, tuple):
        return _lists(value, shape)
    if type(value) is str:
        return next((list(words) for words in _WORDS if value in words), [])
    return _DTYPES if isinstance(value, torch.dtype) else _FORMATS if isinstance(value, torch.memory_format) else []


def alternatives(argument: Argument, shape: Sequence[int]) -> list[Any]:
    """The simplest first. `shape` is that of the call's first operand."""
    parameter, place, value = argument
    if value is TENSOR:
        return [TENSOR, None] if parameter.optional else [TENSOR, 2, 0.5, 1, 0]
    typical = TYPICAL.get(parameter.type, _WORDS_BY_NAME.get(parameter.name))
    default = parameter.default if type(parameter.default) is type(typical) else None
    model = next((item for item in (value, default, typical) if item is not OMIT and item is not None), None)
    found = [OMIT] * (isinstance(place, str) and parameter.default is not OMIT) + [value]
    found += [None] * parameter.optional + [TENSOR] * (parameter.type == "Tensor") + _like(model, parameter, shape)
    return list({repr(item): item for item in found}.values())


def with_arguments(operation: Operation, values: Mapping[int | str, Any]) -> Operation:
    """`values` are by position or keyword."""
    args = tuple(values.get(place, value) for place, value in enumerate(operation.args))
    named = dict(operation.kwargs) | {key: value for key, value in values.items() if isinstance(key, str)}
    kwargs = tuple(pair for pair in named.items() if pair[1] is not OMIT)
    return Operation(operation.spelling, operation.target, args, kwargs)
