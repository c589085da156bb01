"""Edits with an aim: an operator in a given place, or one value where there was another."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from fxgen.edit.arguments import substitutions
from fxgen.edit.linking import is_free, linked, new_id, new_step, synonyms
from fxgen.edit.rebuilding import cut_out, rebuild, resized, with_leaves, with_step
from fxgen.edit.structure import inserted, redirected, with_operand
from fxgen.edit.sweeping import call_of, with_call, with_fields
from fxgen.edit.written import calls_written, can_be_written
from fxgen.grow.builder import MAX_RANK
from fxgen.grow.generation import with_input
from fxgen.grow.settings import Settings
from fxgen.program.expressions import Operation, Spelling
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type


class Place(NamedTuple):
    relation: str  # "instead of", "after" or "before" a step
    position: int
    slot: int = 0  # the operand that goes through the new step, or that the new step keeps


class Maker(NamedTuple):
    """How to make a step."""

    rule: str
    choices: Mapping[str, Any]
    function: str = ""  # to call with the rule's arguments, in place of what the rule calls


def _finished(edited: Program, result: int, maker: Maker, settings: Settings, rng: random.Random) -> Program | None:
    program = linked(edited, settings, rng)
    if program is None or not maker.function:
        return program
    position, step = next((at, step) for at, step in enumerate(program.steps) if result in step.ids)
    if not can_be_written(step) or step.operation.spelling is Spelling.LAYER:
        return program
    call = Operation(Spelling.FUNCTION, maker.function, step.operation.args, step.operation.kwargs)
    return linked(with_call(position, call, program), settings, rng, 1)


def alone(maker: Maker, settings: Settings, rng: random.Random) -> Program | None:
    """A program of this one step, on a plain input if the rule takes that."""
    leaf = Leaf(0, "input", Type(rng.choice([(2, 3), (3, 4), (2, 3, 4), (2, 3, 4, 4)]), settings.dtypes[0]), seed=1)
    program = Program((leaf,), (new_step(maker.rule, 1, leaf.id, **maker.choices),), (1,))
    return _finished(program, 1, maker, settings, rng)


def with_operator(
    program: Program, place: Place, maker: Maker, settings: Settings, rng: random.Random
) -> Program | None:
    step = program.steps[place.position]
    operands = step.operands[place.slot :][:1]
    if not (operands if place.relation == "before" else step.ids):
        return None
    result = step.ids[0] if place.relation == "instead of" else new_id(program)
    new = new_step(maker.rule, result, *(step.ids[:1] if place.relation == "after" else operands), **maker.choices)
    if place.relation == "after":
        edited = inserted(redirected(program, step.ids[0], result, place.position + 1), place.position + 1, new)
    elif place.relation == "before":
        edited = inserted(with_operand(program, place.position, place.slot, result), place.position, new)
    else:
        edited = with_step(program, place.position, new)
    return _finished(edited, result, maker, settings, rng)


def without(program: Program, values: Collection[int], settings: Settings, rng: random.Random) -> Program:
    """With leaves in place of the steps that give these values."""
    for position in reversed(range(len(program))):
        if not set(program.steps[position].ids).isdisjoint(values) or not program.steps[position].ids:
            program = cut_out(program, position, position + 1)
    return with_input(rebuild(program, settings, rng, keep_new=False), settings)


Attempt = Callable[[Settings, random.Random], Program | None]


def _on_leaves(edited: Program, settings: Settings, rng: random.Random) -> Program | None:
    return linked(edited, settings, rng, 8, keeps_leaves=True)


def _of_leaves(program: Program, old: Any, new: Any) -> Iterator[Program]:
    free = [leaf for leaf in program.leaves if is_free(leaf)]
    if isinstance(old, torch.dtype) and isinstance(new, torch.dtype):
        before, after = (str(dtype).removeprefix("torch.") for dtype in (old, new))
        alike = [leaf.id for leaf in free if leaf.type.dtype == before]
        yield from (with_fields(ids, {"dtype": after}, program) for ids in [alike, *zip(alike)] if ids)
    elif _is_shape(new):
        yield from (with_fields([leaf.id], {"shape": new}, program) for leaf in free if leaf.type.shape == old)
    elif type(old) is int and type(new) is int and new >= 0:
        if any(old in (leaf.type.shape or ()) for leaf in free):
            yield with_leaves(program, lambda leaf: resized(leaf, lambda size: new if size == old else size))
        for leaf in free:
            shape = leaf.type.shape or ()
            dims = [dim for dim, size in enumerate(shape) if size == old]
            shapes = [(*shape[:dim], new, *shape[dim + 1 :]) for dim in dims]
            # It may be the rank of a result, which is as far from the leaf's as it was.
            if 0 <= (rank := len(shape) + new - old) <= MAX_RANK and abs(len(shape) - old) <= 1:
                shapes += [(2, 3, 2, 3, 2, *shape)[len(shape) + MAX_RANK - rank :]] * (2 if len(shape) == old else 1)
            yield from (with_fields([leaf.id], {"shape": other}, program) for other in shapes)


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) <= MAX_RANK and all(type(n) is int and n >= 0 for n in value)


def _with_call(program: Program, position: int, call: Operation, settings: Settings, rng: random.Random) -> Any:
    edited = with_call(position, call, program)
    new = calls_written(edited) - calls_written(program)
    return linked(edited, settings, rng, accepts=lambda built: new <= calls_written(built))


def _with_result(program: Program, position: int, shape: Any, settings: Settings, rng: random.Random) -> Any:
    """By the rule's own choices if they can do it, since those hold on other leaves too."""
    step = program.steps[position]

    def accepts(built: Program) -> bool:
        return step.ids[0] in built.types() and built.types()[step.ids[0]].shape == shape

    others = synonyms(step.op, settings)
    for op in (step.op, *rng.sample(others, min(len(others), 3))):
        redrawn = with_step(program, position, replace(step, op=op, choices=()))
        if built := linked(redrawn, settings, rng, 25, keeps_leaves=True, accepts=accepts):
            return built
    call = Operation(step.operation.spelling, step.operation.target, (*step.operation.args[:1], shape))
    if call.spelling not in (Spelling.FUNCTION, Spelling.METHOD):
        return None
    return linked(with_call(position, call, program), settings, rng, 1, accepts=accepts)


def with_value(
    program: Program, near: Collection[int], old: Any, new: Any, settings: Settings, rng: random.Random
) -> Program | None:
    """With `new` for `old` in one of the places that have it: an argument of a step in `near`, a shape or a dtype."""
    # A pass may compare with a bound such as `sys.maxsize`. That can be an argument, but no size of a leaf or a layer.
    numbers = new if isinstance(new, tuple | list) else [new]
    is_huge = any(type(number) is int and number > settings.max_elements for number in numbers)
    of_steps: list[Attempt] = []
    for position in near:
        step = program.steps[position]
        if can_be_written(step) and not (is_huge and step.operation.spelling is Spelling.LAYER):
            calls = substitutions(call_of(program, step), old, new)
            if _is_shape(new) and step.results[0][1].shape == old:
                of_steps += [partial(_with_result, program, position, new)] * 4
            of_steps += [partial(_with_call, program, position, call) for call in calls]
    fits = not isinstance(new, torch.dtype) or str(new).removeprefix("torch.") in settings.dtypes
    of_leaves: list[Attempt] = [partial(_on_leaves, edited) for edited in _of_leaves(program, old, new)]
    attempts = (of_steps * 3 + of_leaves * (not is_huge)) * fits
    return rng.choice(attempts)(settings, rng) if attempts else None
