"""The same call, written in another way. A pass that fired before should fire after."""

from collections.abc import Iterator
from functools import partial
from inspect import isroutine
from keyword import iskeyword
from typing import Any

import torch

from fxgen.calls.arguments import as_function, with_argument
from fxgen.calls.schemas import signatures_of
from fxgen.calls.written import can_be_written
from fxgen.mutations.arguments import with_call
from fxgen.mutations.edit import Edit, EditSite
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling
from fxgen.program.program import Program
from fxgen.program.records import Step, Type

_COMMUTATIVE = ("add", "mul", "maximum", "minimum")
_DIMS = ("dim", "dim0", "dim1", "start_dim", "end_dim")
_ADDS_A_DIM = ("unsqueeze", "stack", "diag_embed")  # so they count dimensions in their result


def _from_the_other_end(dim: Any, rank: int) -> Any:
    if type(dim) in (list, tuple):
        return type(dim)(_from_the_other_end(each, rank) for each in dim)
    return dim if type(dim) is not int else dim + rank if dim < 0 else dim - rank


def _spellings(step: Step, types: dict[int, Type]) -> Iterator[tuple[str, Operation]]:
    call = as_function(step.operation)
    if step.operator in _COMMUTATIVE and [*map(type, call.args)] == [Ref, Ref] and not call.kwargs:
        yield "order", Operation(step.operation.spelling, step.operation.target, call.args[::-1])
    # With more arguments, a function and its method may take them differently.
    name = call.target.removeprefix("torch.")
    has_both = all(isroutine(getattr(owner, name, None)) for owner in (torch, torch.Tensor))
    if has_both and [*map(type, call.args)] == [Ref] and not call.kwargs:
        yield "method", Operation(Spelling.METHOD, name, call.args)
        yield "function", Operation(Spelling.FUNCTION, f"torch.{name}", call.args)
    counted = step.ids if step.operator.startswith(_ADDS_A_DIM) or not step.reads else step.reads
    rank = len(types[counted[0]].shape or ())
    given: dict[int | str, Any] = dict(enumerate(call.args)) | dict(call.kwargs)
    for position, parameter in enumerate((*signatures_of(call), ())[0]):
        value = given.get(place := position if position < len(call.args) else parameter.name, OMIT)
        if iskeyword(parameter.name):
            continue
        if value is OMIT and type(parameter.default) in (bool, int, float):
            yield "default", with_argument(call, place, parameter.default)
        elif value is not OMIT and (parameter.name in _DIMS or (parameter.name, step.operator) == ("dims", "permute")):
            yield "dim", with_argument(call, place, _from_the_other_end(value, rank))
        if 0 < position == len(call.args) - 1:
            yield "keyword", with_argument(with_argument(call, position, OMIT), parameter.name, value)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    types = program.types()
    for position, step in site.steps(program):
        if can_be_written(step) and step.ids and step.operation.spelling is not Spelling.LAYER:
            for how, call in _spellings(step, types):
                if call != step.operation:
                    yield Edit((step.op, how, "spelling"), call.code, partial(with_call, position, call))
