"""Other values for each argument of a call, whether it is given or left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from keyword import iskeyword
from typing import Any, NamedTuple

import torch

from fxgen.calls.schemas import Parameter, related_layers, signatures_of
from fxgen.calls.values import by_name, recipes_for, value_of
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling, is_literal, mapped

# These decide where or how a result is computed, leave it unspecified, or must agree with an operand.
_LEFT_ALONE = frozenset(
    """device layout pin_memory requires_grad generator non_blocking out stable sorted accumulate
    track_running_stats use_input_stats cudnn_enable cudnn_enabled sparse sparse_grad max_norm names implicit
    half_to_float assume_unique in_channels in_features num_features N C HxW""".split()  # noqa: SIM905
)
LEFT_TO_RULES = ("training", "train", "quant_min", "quant_max")
_POSITIVE = ("stride", "kernel", "group", "dilation", "step", "chunks", "channels", "features", "eps", "scale", "size")
_RANGES = (("quant_min", "quant_max"), ("qmin", "qmax"), ("min_val", "max_val"), ("lower", "upper"))
_LONGEST_LIST = 16
_ODD_NUMBERS = (-0.5, 300, 1e-5, float("-inf"))
_SIGNED_AS = {"truediv": "div", "mod": "remainder", "floordiv": "floor_divide"}
_TYPE_OF = {bool: "bool", int: "int", float: "float", str: "str", tuple: "List[int]", list: "List[int]"}
_TYPE_OF |= {torch.dtype: "ScalarType", torch.memory_format: "MemoryFormat"}


@dataclass(frozen=True)
class NewTensor:
    """Stands for a leaf that has yet to be made."""

    shape: tuple[int, ...]


class CallTypes(NamedTuple):
    """What values are drawn from."""

    shape: tuple[int, ...]  # of the first operand
    result: tuple[int, ...]  # the result's shape
    dtypes: Sequence[str]


class Alternative(NamedTuple):
    argument: str
    value: Any
    place: int | str | None  # a position or a keyword; None for a layer's class


def _integers(name: str, given: Any, shape: tuple[int, ...]) -> list[int]:
    usual = list(dict.fromkeys(value_of("int", recipe, shape) for recipe in recipes_for("int", name)))
    if "dim" in name or "axis" in name:
        return [*usual[:2], *range(1, len(shape) + 1), *range(-1, -len(shape) - 2, -1)]
    bounds = [bound for size in dict.fromkeys(shape[::-1]) for bound in (-size, size + 2, -size - 2, size)]
    return [*usual[:4], *bounds[:9], *usual[4:], *([given + 1, given - 1] if type(given) is int else [])]


def _lists(name: str, given: Any, shape: tuple[int, ...]) -> list[Any]:
    usual = [value_of("List[int]", recipe, list(shape)) for recipe in by_name("List[int]", name)[0][:6]]
    if not isinstance(given, tuple | list):
        one = given if type(given) is int else 1
        return [*usual, []] if "dim" in name else [(one, one + 1), (one + 1, one), (one,)]
    items = list(given)
    changed = [items[::-1], items[:1], items[:-1], [*items, *items[-1:]], [*items, *items], [], [1, *items]]
    for index, item in enumerate(items):
        others = [item - len(shape)] if "dim" in name and type(item) is int else []
        others += [-1, item + 1, 0, 1] if type(item) is int else []
        changed[index:index] = [[*items[:index], other, *items[index + 1 :]] for other in others]
    return [type(given)(each) for each in changed + usual]


def _tensors(name: str, given: Any, types: CallTypes) -> list[Any]:
    if type(given) is Ref:
        return [2, 0.5, 0, 1] * (name == "other")
    shapes = [types.shape, (), types.result[1:2], types.result[-1:], types.result[-2:], (1,)]
    return list(map(NewTensor, shapes[: 6 if given in (OMIT, None) else 2]))


def _of_type(kind: str, name: str, given: Any, types: CallTypes) -> list[Any]:
    if kind == "int":
        return [] if isinstance(given, tuple | list) else _integers(name, given, types.shape)
    if kind.startswith("List"):
        return [*_of_type("int", name, given, types) * (kind == "List[int]"), *_lists(name, given, types.shape)]
    if kind == "ScalarType":
        return [getattr(torch, dtype) for dtype in types.dtypes]
    if kind == "number" or (kind == "Tensor" and type(given) in (int, float)):
        retyped = [float(given)] if type(given) is int else []  # equal to Python, but not to type promotion
        return [*recipes_for("number", name), *_ODD_NUMBERS, *retyped, *_tensors(name, given, types)]
    return _tensors(name, given, types) if kind == "Tensor" else recipes_for(kind, name)


def _values(parameter: Parameter, given: Any, types: CallTypes) -> list[Any]:
    """The likeliest to matter come first."""
    name, kinds = parameter.name, ("bool",) if "bool" in parameter.types else parameter.types
    # No schema lists the words that it takes, and one that takes a number may have a twin that takes a word.
    values = list(words := by_name("str", name)[0])
    values += [value for kind in kinds if kind != "str" or not words for value in _of_type(kind, name, given, types)]
    if any(word in name for word in _POSITIVE):
        least = -1 if isinstance(given, tuple | list) and name == "size" else 1e-9
        values = [value for value in values if all(item >= least for item in _numbers_in(value))]
    if given is not OMIT and (parameter.default is not OMIT or parameter.optional):
        values.insert(0, None if parameter.default is OMIT else OMIT)
    now = repr(parameter.default if given is OMIT else given)
    return [value for value in values if repr(value) != now]


def _numbers_in(value: Any) -> list[Any]:
    return [item for item in (value if type(value) in (tuple, list) else [value]) if type(item) in (int, float)]


def as_function(operation: Operation) -> Operation:
    """`x + y` has nowhere to put an `alpha`."""
    name = _SIGNED_AS.get(operation.target, operation.target)
    if operation.spelling is Spelling.OPERATOR and hasattr(torch, name):
        return Operation(Spelling.FUNCTION, f"torch.{name}", operation.args)
    return operation


def with_argument(operation: Operation, place: int | str | None, value: Any) -> Operation:
    """OMIT leaves out a keyword, or all from a position on."""
    operation = as_function(operation)
    args, kwargs = operation.args, dict(operation.kwargs)
    if isinstance(place, int):
        args = args[:place] if value is OMIT else (*args[:place], value, *args[place + 1 :])
    elif place:
        kwargs[place] = value
    named = tuple((key, each) for key, each in kwargs.items() if each is not OMIT)
    return Operation(operation.spelling, value if place is None else operation.target, args, named)


def _places(operation: Operation) -> Iterator[tuple[int | str, Parameter, Any]]:
    given: dict[int | str, Any] = dict(enumerate(operation.args)) | dict(operation.kwargs)
    for signature in (signatures := signatures_of(operation)):
        for position, parameter in enumerate(signature):
            place = position if position < len(operation.args) else parameter.name
            yield place, parameter, given.get(place, OMIT)
    # Such as `x.view(2, 3)`, or a user's function.
    for place, value in () if signatures else given.items():
        name = f"argument {place}" if isinstance(place, int) else place
        yield place, Parameter(name, (_TYPE_OF[type(value)],) if type(value) in _TYPE_OF else ()), value


def _open_places(call: Operation) -> Iterator[tuple[int | str, Parameter, Any]]:
    for place, parameter, given in _places(call):
        is_subject = place == 0 and call.spelling is Spelling.METHOD
        if not (is_subject or parameter.name in _LEFT_ALONE or parameter.name.startswith("_") or iskeyword(str(place))):
            yield place, parameter, given


@lru_cache(maxsize=4096)
def is_invalid(operation: Operation) -> bool:
    """Whether it breaks its operator's own terms, although the kernel may run it. No pass answers for that."""
    arguments = [(parameter, value) for _, parameter, value in _places(operation)]
    # `torch.ops` takes any integer for a dtype or a layout. One that names none leads torch to read stray memory.
    enums = [value for parameter, value in arguments if parameter.type in ("ScalarType", "Layout", "MemoryFormat")]
    if operation.target.startswith("torch.ops.") and any(isinstance(value, int | Ref) for value in enums):
        return True
    given = {parameter.name: value for parameter, value in arguments if type(value) in (int, float)}
    if any(given[low] > given[high] for low, high in _RANGES if low in given and high in given):
        return True
    if "quant_min" in given and "quant_max" in given:
        low, high = given["quant_min"], given["quant_max"]
        return low == high or given.get("scale", 1) <= 0 or not low <= given.get("zero_point", low) <= high
    return given.get("eps", 0) < 0


def _stands_for(given: Any, value: Any) -> bool:
    """A graph spells `stride=2` as `[2, 2]`."""
    if isinstance(value, tuple):
        return value == tuple(given) if isinstance(given, tuple | list) else set(value) == {given}
    return is_literal(given) and isinstance(given, bool) == isinstance(value, bool) and bool(given == value)


def substitutions(operation: Operation, old: Any, new: Any) -> list[Operation]:
    """The call with `new` for an argument that is `old`, or that is left out and has `old` as its default."""
    call = as_function(operation)
    found = [
        with_argument(call, place, new)
        for place, parameter, given in _open_places(call)
        if parameter.name not in LEFT_TO_RULES
        and type(now := parameter.default if given is OMIT else given) in (*_TYPE_OF, type(None))
        and _stands_for(now, old)
    ]
    for place, items in enumerate(call.args) if type(new) is int and 0 < new <= _LONGEST_LIST else ():
        if type(items) in (list, tuple) and len(items) == old and items and type(items[0]) is Ref:  # a count of tensors
            found.append(with_argument(call, place, (items * new)[:new]))
    if isinstance(old, tuple) and operation.args and operation.args[1:] == old:
        found.append(Operation(operation.spelling, operation.target, (operation.args[0], new), operation.kwargs))
    elif not isinstance(old, tuple):
        found.append(mapped(operation, lambda node: new if _stands_for(node, old) else node))
    return [each for each in dict.fromkeys(found) if each not in (operation, call)]


def _of_subscript(index: Any, types: CallTypes) -> Iterator[Alternative]:
    *others, item = index if type(index) is tuple else (index,)
    along, options = types.shape[len(others) :][:1], list[tuple[str, Any]]()
    if type(item) is int:
        options = [("index", value) for value in _integers("index", item, along)]
    elif type(item) is slice:
        bounds = {"start": item.start, "stop": item.stop, "step": item.step}
        values = {name: [2, 3] if name == "step" else _integers(name, bounds[name], along) for name in bounds}
        options = [(name, slice(*(bounds | {name: n}).values())) for name in bounds for n in (*values[name], None)]
    yield from (Alternative(name, (*others, new) if others else new, 1) for name, new in options if new != item)


def _of_call(call: Operation, types: CallTypes) -> Iterator[Alternative]:
    for place, parameter, given in _open_places(call):
        yield from (Alternative(parameter.name, value, place) for value in _values(parameter, given, types))
    if call.target.startswith("nn."):
        yield from (Alternative("class", path, None) for path in related_layers(call.target))


@lru_cache(maxsize=512)
def alternatives(operation: Operation, types: CallTypes) -> list[Alternative]:
    """Every change of one argument that is worth trying. Many won't run."""
    subscript = operation.spelling is Spelling.SUBSCRIPT
    found = _of_subscript(operation.args[1], types) if subscript else _of_call(as_function(operation), types)
    return list({(each.place, repr(each.value)): each for each in found}.values())
