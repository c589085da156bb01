"""Matches example arguments to a signature, and gives each a placeholder."""

import builtins
import dataclasses
import inspect
import keyword
import operator
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import torch
from torch import fx

from fxlab._signatures import signature_of
from fxlab.tracing._tracer import runtime
from fxlab.tracing._tracer.arguments import Arguments
from fxlab.tracing._tracer.recorder import LITERALS, Recorder

_ANY_CALL = inspect.Signature([Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)])
_NEEDED_BY_GENERATED_CODE = {"self", "torch", "slice", "getattr", "setattr", "abs", "round", "Ellipsis"}
_TAKEN_BY_FX = {*vars(builtins), *fx.graph._illegal_names}


@dataclasses.dataclass
class _Slot:
    """One parameter of the traced module's `forward`."""

    name: str
    key: int | str | None  # where the example is in args or kwargs; None for a default that the example skips
    default: Any = Parameter.empty


def _slots(function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> list[_Slot]:
    try:
        signature = signature_of(function)
    except (TypeError, ValueError):  # torch's builtins have none
        signature = _ANY_CALL
    try:
        given = signature.bind(*range(len(args)), **{key: key for key in kwargs}).arguments
    except TypeError as error:
        name = getattr(function, "__qualname__", type(function).__name__)
        raise TypeError(f"The example arguments don't fit {name}({', '.join(signature.parameters)}): {error}") from None
    slots = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            slots += [_Slot(f"{name}_{index}", key) for index, key in enumerate(given.get(name, ()))]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            slots += [_Slot(key, key) for key in given.get(name, ())]
        elif name in given or parameter.kind is not Parameter.KEYWORD_ONLY:
            # A skipped parameter keeps its place, so that the ones after it keep theirs.
            slots.append(_Slot(name, given.get(name), parameter.default))
    while slots and slots[-1].key is None:
        slots.pop()
    return slots


def _is_writable(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and name not in _NEEDED_BY_GENERATED_CODE


def _unused(name: str, taken: set[str]) -> str:
    while name in taken or not _is_writable(name):
        name += "_"
    taken.add(name)
    return name


class ExampleArguments:
    """The arguments to run the program on: the examples' data, in objects that the recorder knows."""

    def __init__(
        self, recorder: Recorder, arguments: Arguments, function: Callable[..., Any], args: tuple, kwargs: dict
    ) -> None:
        self._recorder = recorder
        examples: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        slots = _slots(function, args, kwargs)
        nodes = self._placeholders(slots, examples)
        for slot, node in zip(slots, nodes):
            what = f"argument {slot.name!r}"
            if slot.key is None:
                recorder.guard(node, node.args[0], what, warn=False)
                continue
            example = examples[slot.key]
            if isinstance(example, torch.Tensor) and (node.args or slot.default is not Parameter.empty):
                arguments.guard_form(node, example, what)  # the program may have tested `is None`
            examples[slot.key] = arguments.adopt(example, node, what, expected=example is slot.default)
        self.args = tuple(examples[index] for index in range(len(args)))
        self.kwargs = {key: examples[key] for key in kwargs}

    def _placeholders(self, slots: list[_Slot], examples: dict[Any, Any]) -> list[fx.Node]:
        recorder = self._recorder
        keywords = {slot.key for slot in slots if isinstance(slot.key, str)}
        taken = recorder.shadowed = {slot.name for slot in slots}
        nodes: dict[int, fx.Node] = {}
        has_default = False
        for index, slot in enumerate(slots):
            target = slot.name
            if isinstance(slot.key, str) and not _is_writable(target):
                continue
            if not _is_writable(target) or (target in keywords and slot.key != target):
                target = _unused(target, taken)
            uses_default = slot.key is None or examples[slot.key] is slot.default
            has_default |= slot.key is None
            default = slot.default if uses_default and type(slot.default) in (*LITERALS, float) else ...
            name = _unused(target, taken) if target in _TAKEN_BY_FX else target
            nodes[index] = recorder.emit("placeholder", target, (default,) if has_default else (), name=name)
        # Keywords that can't be written in a signature arrive in a dict.
        if awkward := {index: slot.name for index, slot in enumerate(slots) if index not in nodes}:
            name = _unused("keywords", taken)
            rest = recorder.emit("placeholder", f"**{name}", name=name)
            recorder.guard(recorder.call(runtime.length, rest), len(awkward), "the number of keywords", warn=False)
            nodes |= {index: recorder.call(operator.getitem, rest, key) for index, key in awkward.items()}
        return [nodes[index] for index in range(len(slots))]
