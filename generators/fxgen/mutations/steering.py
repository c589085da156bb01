"""Edits with an aim: an operator in a given place, or one value where there was another."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from fxgen.calls.arguments import substitutions
from fxgen.calls.written import calls_written, can_be_written
from fxgen.grow.builder import MAX_RANK
from fxgen.grow.settings import Settings
from fxgen.mutations import surgery
from fxgen.mutations.arguments import call_of, with_call
from fxgen.mutations.edit import on_new_leaves
from fxgen.mutations.linking import linked, synonyms
from fxgen.mutations.rebuilding import LARGEST
from fxgen.mutations.surgery import new_step, with_fields, with_step
from fxgen.program.choices import NO_CHOICES
from fxgen.program.expressions import Operation, Spelling, is_non_finite
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import is_static, with_dim

_SLACK = 8  # how many times as large as the smallest a grown program may be
_LARGE = 32  # a bound from here on is taken to be a threshold on a count of elements


class Place(NamedTuple):
    relation: str  # "instead of", "after" or "before" a step
    position: int
    slot: int = 0  # the operand that goes through the new step, or that the new step keeps


class StepSpec(NamedTuple):
    """How to make a step."""

    rule: str
    choices: Mapping[str, Any]
    function: str = ""  # to call with the rule's arguments, in place of what the rule calls


def _finished(edited: Program, result: int, spec: StepSpec, settings: Settings, rng: random.Random) -> Program | None:
    program = linked(edited, settings, rng)
    if program is None or not spec.function:
        return program
    position, step = next((at, step) for at, step in enumerate(program.steps) if result in step.ids)
    if not can_be_written(step) or step.operation.spelling is Spelling.LAYER:
        return program
    call = Operation(Spelling.FUNCTION, spec.function, step.operation.args, step.operation.kwargs)
    return linked(with_call(position, call, program), settings, rng, 1)


def alone(spec: StepSpec, settings: Settings, rng: random.Random) -> Program | None:
    """A program of this one step, on a plain input if the rule takes that."""
    leaf = Leaf(0, "input", Type(rng.choice([(2, 3), (3, 4), (2, 3, 4), (2, 3, 4, 4)]), settings.dtypes[0]), seed=1)
    program = Program((leaf,), (new_step(spec.rule, 1, leaf.id, **spec.choices),), (1,))
    return _finished(program, 1, spec, settings, rng)


def with_operator(
    program: Program, place: Place, spec: StepSpec, settings: Settings, rng: random.Random
) -> Program | None:
    step = program.steps[place.position]
    operands = step.operands[place.slot :][:1]
    if not (operands if place.relation == "before" else step.ids):
        return None
    result = step.ids[0] if place.relation == "instead of" else surgery.new_id(program)
    new = new_step(spec.rule, result, *(step.ids[:1] if place.relation == "after" else operands), **spec.choices)
    if place.relation == "after":
        edited = surgery.intercepted(new, place.position + 1, program)
    elif place.relation == "before":
        edited = surgery.fed_by(new, place.position, place.slot, program)
    else:
        edited = with_step(program, place.position, new)
    return _finished(edited, result, spec, settings, rng)


def _of_leaves(program: Program, old: Any, new: Any) -> Iterator[Program]:
    free = [leaf for leaf in program.leaves if surgery.is_free(leaf)]
    if isinstance(old, torch.dtype) and isinstance(new, torch.dtype):
        before, after = (str(dtype).removeprefix("torch.") for dtype in (old, new))
        alike = [leaf.id for leaf in free if leaf.type.dtype == before]
        yield from (with_fields(ids, {"dtype": after}, program) for ids in [alike, *zip(alike)] if ids)
    elif _is_shape(new):
        yield from (with_fields([leaf.id], {"shape": new}, program) for leaf in free if leaf.type.shape == old)
    elif type(old) is int and type(new) is int and new >= 0:
        if any(old in (leaf.type.shape or ()) for leaf in free):
            yield surgery.with_sizes({old: new}, program)
        for leaf in free:
            shape = leaf.type.shape or ()
            dims = [dim for dim, size in enumerate(shape) if size == old]
            shapes = [(*shape[:dim], new, *shape[dim + 1 :]) for dim in dims]
            # It may be the rank of a result, which is as far from the leaf's as it was.
            if 0 <= (rank := len(shape) + new - old) <= MAX_RANK and abs(len(shape) - old) <= 1:
                shapes += [(2, 3, 2, 3, 2, *shape)[len(shape) + MAX_RANK - rank :]] * (2 if len(shape) == old else 1)
            yield from (with_fields([leaf.id], {"shape": other}, program) for other in shapes)


def _scaled(program: Program, old: int, new: int) -> Iterator[Program]:
    """With one size multiplied, so that a count of elements or of bytes goes from `old` to at least `new`."""
    leaves, factor = list(filter(surgery.is_free, program.leaves)), -(-new // old)
    sizes = [(leaf, dim, n) for leaf in leaves for dim, n in enumerate(leaf.type.shape or ()) if is_static(n) and n]
    for leaf, dim, size in [each for each in sizes if old % each[2] == 0] or sizes:
        yield surgery.with_sizes({size: size * factor}, program)
        yield with_fields([leaf.id], {"shape": with_dim(leaf.type.shape or (), dim, size * factor)}, program)


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) <= MAX_RANK and all(type(n) is int and n >= 0 for n in value)


def _with_call(program: Program, position: int, call: Operation, settings: Settings, rng: random.Random) -> Any:
    edited = with_call(position, call, program)
    if not (new := calls_written(edited) - calls_written(program)):
        return None
    return linked(edited, settings, rng, accepts=lambda built: new <= calls_written(built))


def _with_result(program: Program, position: int, shape: Any, settings: Settings, rng: random.Random) -> Any:
    """By the rule's own choices if they can do it, since those hold on other leaves too."""
    step = program.steps[position]

    def accepts(built: Program) -> bool:
        return step.ids[0] in built.types() and built.types()[step.ids[0]].shape == shape

    others = synonyms(step.op, settings)
    for op in (step.op, *rng.sample(others, min(len(others), 3))):
        redrawn = with_step(program, position, replace(step, op=op, choices=NO_CHOICES))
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
    largest = max([n for n in (new if isinstance(new, tuple | list) else [new]) if type(n) is int], default=0)
    usual = settings.max_elements
    if largest > _LARGE:
        settings = replace(settings, max_elements=max(settings.max_elements, LARGEST))
    of_steps: list[Callable[[Settings, random.Random], Program | None]] = []
    for position in near:
        step = program.steps[position]
        if can_be_written(step):
            calls = substitutions(call_of(program, step), old, new)
            if _is_shape(new) and step.results[0][1].shape == old:
                of_steps += [partial(_with_result, program, position, new)] * 4
            of_steps += [partial(_with_call, program, position, call) for call in calls]
    fits = not isinstance(new, torch.dtype) or str(new).removeprefix("torch.") in settings.dtypes
    fits &= not (settings.finite and is_non_finite(new))
    edits = list(_of_leaves(program, old, new))
    if largest > _LARGE and type(old) is int and type(new) is int and 0 < old < new:
        edits += _scaled(program, old, new)
    # A bound such as `sys.maxsize` can be an argument, but no size. And one long dimension is cheaper than two.
    most = min(settings.max_elements, max([usual, *[_SLACK * n for n in sorted(map(surgery.largest_leaf, edits))[:1]]]))
    edits = [edited for edited in edits if surgery.largest_leaf(edited) <= most]
    attempts = (of_steps * 3 + [partial(on_new_leaves, edited, program) for edited in edits]) * fits
    return rng.choice(attempts)(settings, rng) if attempts else None
