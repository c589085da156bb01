"""Other values for each argument of a call, whether it is given or left out."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from fxgen.edit.signatures import Parameter, related_layers, signatures_of
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling, is_literal, mapped

# These decide where or how a result is computed, or leave it unspecified. Rules see to `training` and to the
# arguments that must agree with an operand.
_LEFT_ALONE = frozenset(
    """device layout pin_memory requires_grad generator non_blocking out stable sorted training train accumulate
    track_running_stats use_input_stats cudnn_enable cudnn_enabled sparse sparse_grad max_norm names implicit
    half_to_float assume_unique in_channels in_features num_features N C HxW quant_min quant_max""".split()  # noqa: SIM905
)
_POSITIVE = ("stride", "kernel", "group", "dilation", "step", "chunks", "channels", "features", "eps", "scale", "size")
# No schema lists the words that it takes.
_WORDS = {
    "rounding_mode": ("floor", "trunc"),
    "approximate": ("tanh",),
    "padding": ("same", "valid"),
    "padding_mode": ("reflect", "replicate", "circular", "zeros", "border", "reflection"),
    "mode": ("constant", "reflect", "replicate", "circular", "nearest", "nearest-exact", "bilinear", "bicubic", "area"),
    "reduce": ("sum", "prod", "mean", "amax", "amin"),
    "reduction": ("none", "sum", "mean"),
    "memory_format": (torch.channels_last, torch.contiguous_format, torch.preserve_format),
}
_FLOATS = (0.5, 0.0, -1.5, 2.5, 1.0)
_NUMBERS = (2, 0.5, 0, -1, 1, 2.5, -0.5, 300, 1e-5, float("-inf"))
_SIGNED_AS = {"truediv": "div", "mod": "remainder", "floordiv": "floor_divide"}
_KIND_OF = {bool: "bool", int: "int", float: "float", Ref: "tensor", tuple: "list", list: "list"}


@dataclass(frozen=True)
class NewTensor:
    """Stands for a leaf that has yet to be made."""

    shape: tuple[int, ...]


class Surroundings(NamedTuple):
    """What values are drawn from."""

    shape: tuple[int, ...]  # of the first operand
    result: tuple[int, ...]  # the result's shape
    dtypes: Sequence[str]


class Alternative(NamedTuple):
    argument: str
    value: Any
    operation: Operation


def _integers(name: str, around: Surroundings) -> list[int]:
    rank = len(around.shape)
    if "dim" in name or "axis" in name:
        return [-1, 0, *range(1, rank + 1), *range(-2, -rank - 2, -1)]
    bounds = [bound for size in dict.fromkeys(around.shape[::-1]) for bound in (size, -size, size + 2, -size - 2)]
    if name in ("end", "stop"):
        bounds.insert(2, sys.maxsize)
    return [2, -1, 0, 1, *bounds[:9], 3]


def _lists(name: str, given: Any, around: Surroundings) -> list[Any]:
    if not isinstance(given, tuple | list):
        one = given if type(given) is int else 1
        return [[0, -1], [-1], [], [-1, -2], [1, 0]] if "dim" in name else [(one, one + 1), (one + 1, one), (one,)]
    items = list(given)
    changed = [items[::-1], items[:1], items[:-1], [*items, *items[-1:]], [*items, *items], []]
    for index, item in enumerate(items):
        others = [item - len(around.shape)] if "dim" in name and type(item) is int else []
        others += [-1, item + 1, 0, 1] if type(item) is int else []
        changed[index:index] = [[*items[:index], other, *items[index + 1 :]] for other in others]
    return [type(given)(each) for each in changed]


def _tensors(given: Any, around: Surroundings) -> list[Any]:
    if type(given) is Ref:
        return [2, 0.5, 0]
    shapes = [around.shape, (), around.result[1:2], around.result[-1:], around.result[-2:], (1,)]
    return [NewTensor(shape) for shape in dict.fromkeys(shapes[: 6 if given in (OMIT, None) else 2])]


def _values(parameter: Parameter, given: Any, around: Surroundings) -> list[Any]:
    """The likeliest to matter come first."""
    name, kinds = parameter.name, set(parameter.kinds)
    values: list[Any] = list(_WORDS.get(name, ()))
    if name.endswith("dtype") or isinstance(given, torch.dtype):
        values += [getattr(torch, dtype) for dtype in around.dtypes]
    elif "bool" in kinds:
        values += [True, False]
    elif name != "memory_format":
        if "tensor" in kinds and type(given) in (int, float):
            kinds.add("number")
        values += _NUMBERS if "number" in kinds else _FLOATS if "float" in kinds else ()
        values += _integers(name, around) if "int" in kinds and not isinstance(given, tuple | list) else ()
        values += _lists(name, given, around) if "list" in kinds else ()
        values += _tensors(given, around) if kinds & {"tensor", "number"} and "list" not in kinds else ()
    if any(word in name for word in _POSITIVE):
        least = -1 if isinstance(given, tuple | list) and name == "size" else 1e-9
        values = [value for value in values if all(item >= least for item in _numbers_in(value))]
    if given is not OMIT and (parameter.default is not OMIT or "optional" in kinds):
        values.insert(0, None if parameter.default is OMIT else OMIT)
    now = repr(parameter.default if given is OMIT else given)
    return [value for value in values if repr(value) != now]


def _numbers_in(value: Any) -> list[Any]:
    return [item for item in (value if type(value) in (tuple, list) else [value]) if type(item) in (int, float)]


def with_argument(operation: Operation, place: int | str, value: Any) -> Operation:
    """`place` is a position or a keyword. OMIT leaves out a keyword, or all from a position on."""
    args, kwargs = operation.args, dict(operation.kwargs)
    if isinstance(place, int):
        args = args[:place] if value is OMIT else (*args[:place], value, *args[place + 1 :])
    else:
        kwargs[place] = value
    named = tuple((key, each) for key, each in kwargs.items() if each is not OMIT)
    return Operation(operation.spelling, operation.target, args, named)


def _is_left_alone(parameter: Parameter) -> bool:
    return parameter.name in _LEFT_ALONE or parameter.name.startswith("_")


def _unnamed(place: int | str, given: Any) -> Parameter:
    """For a call with no signature to go by, such as `x.view(2, 3)` or a user's function."""
    kind = _KIND_OF.get(type(given)) if is_literal(given) or type(given) in (tuple, list) else None
    return Parameter(f"argument {place}" if isinstance(place, int) else place, frozenset([kind] if kind else []))


def _places(operation: Operation) -> Iterator[tuple[int | str, Parameter, Any]]:
    given: dict[int | str, Any] = dict(enumerate(operation.args)) | dict(operation.kwargs)
    signatures = signatures_of(operation)
    for signature in signatures:
        for position, parameter in enumerate(signature):
            place = position if position < len(operation.args) else parameter.name
            yield place, parameter, given.get(place, OMIT)
    if not signatures:
        yield from ((place, _unnamed(place, value), value) for place, value in given.items())


def _stands_for(given: Any, value: Any) -> bool:
    """A graph spells `stride=2` as `[2, 2]`."""
    if isinstance(value, tuple):
        return value == tuple(given) if isinstance(given, tuple | list) else set(value) == {given}
    return is_literal(given) and isinstance(given, bool) == isinstance(value, bool) and bool(given == value)


def substitutions(operation: Operation, old: Any, new: Any) -> list[Operation]:
    """The call with `new` for an argument that is `old`, or that is left out and has `old` as its default."""
    call = _as_function(operation)
    found = [
        with_argument(call, place, new)
        for place, parameter, given in _places(call)
        if not _is_left_alone(parameter)
        and type(now := parameter.default if given is OMIT else given) in (*_KIND_OF, str, torch.dtype, type(None))
        and _stands_for(now, old)
    ]
    if isinstance(old, tuple) and operation.args[1:] == old:
        found.append(Operation(operation.spelling, operation.target, (operation.args[0], new), operation.kwargs))
    elif not isinstance(old, tuple):
        found.append(mapped(operation, lambda node: new if _stands_for(node, old) else node))
    return [each for each in dict.fromkeys(found) if each not in (operation, call)]


def _of_subscript(operation: Operation, around: Surroundings) -> Iterator[Alternative]:
    index = operation.args[1]
    items = index if type(index) is tuple else (index,)
    item, along = items[-1], around._replace(shape=around.shape[len(items) - 1 :][:1])
    options: list[tuple[str, Any, Any]] = []
    if type(item) is int:
        options = [("index", value, value) for value in _integers("index", along)]
    elif type(item) is slice:
        bounds = {"start": item.start, "stop": item.stop, "step": item.step}
        values = {"start": _integers("start", along), "stop": _integers("stop", along), "step": [2, 3]}
        options = [
            (name, value, slice(*(bounds | {name: value}).values()))
            for name in bounds
            for value in (*values[name], None)
        ]
    for name, value, changed in options:
        yield Alternative(name, value, with_argument(operation, 1, (*items[:-1], changed) if items[1:] else changed))


def _as_function(operation: Operation) -> Operation:
    """`x + y` has nowhere to put an `alpha`."""
    name = _SIGNED_AS.get(operation.target, operation.target)
    if operation.spelling is Spelling.OPERATOR and hasattr(torch, name):
        return Operation(Spelling.FUNCTION, f"torch.{name}", operation.args)
    return operation


def _of_call(operation: Operation, around: Surroundings) -> Iterator[Alternative]:
    for place, parameter, given in _places(operation):
        is_subject = place == 0 and operation.spelling is Spelling.METHOD
        if not (is_subject or _is_left_alone(parameter)):
            for value in _values(parameter, given, around):
                yield Alternative(parameter.name, value, with_argument(operation, place, value))
    if operation.target.startswith("nn."):
        for path in related_layers(operation.target):
            yield Alternative("class", path, Operation(operation.spelling, path, operation.args, operation.kwargs))


def alternatives(operation: Operation, around: Surroundings) -> list[Alternative]:
    """The call with one argument changed, in every way worth trying. Many won't run."""
    subscript = operation.spelling is Spelling.SUBSCRIPT
    found = _of_subscript(operation, around) if subscript else _of_call(_as_function(operation), around)
    return list({each.operation: each for each in found if each.operation != operation}.values())
