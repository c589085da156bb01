"""Other users of a step's operands and results, and other values in its operands' places."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fxgen.grow.builder import ANY_OPERAND
from fxgen.grow.chooser import RulePicker
from fxgen.mutations.edit import Edit, EditSite, is_between
from fxgen.mutations.surgery import (
    drawn,
    fed_by,
    inserted,
    new_id,
    new_step,
    returning,
    with_operands,
    with_steps,
)
from fxgen.program.program import Program
from fxgen.program.records import Leaf

_VIEWS = ("transpose", "select", "slice", "view", "unsqueeze", "detach")


def with_user(value: int, position: int, program: Program) -> Program:
    op = "logical_not" if program.types()[value].dtype == "bool" else "neg"
    return returning(new_id(program), inserted(program, position, new_step(op, new_id(program), value)))


def with_any_user(value: int, position: int, program: Program) -> Program:
    return inserted(program, position, drawn(RulePicker.single, new_id(program), value))


def _with_stranger(position: int, slot: int, value: int, program: Program) -> Program:
    """An operand gives way to an input of the same type."""
    leaf = Leaf(new_id(program), "input", program.types()[value], seed=position + 71)
    return with_operands(position, {slot: leaf.id}, replace(program, leaves=(*program.leaves, leaf)))


def _with_twin(position: int, slot: int, value: int, program: Program) -> Program:
    """An operand gives way to the result of the same operator, with whatever arguments its rule draws."""
    source = next(step for step in program.steps if value in step.ids)
    return returning(value, fed_by(new_step(source.op, new_id(program), *source.operands), position, slot, program))


def _with_view(op: str, position: int, source: int, slot: int, program: Program) -> Program:
    """An operand, or a scalar, gives way to a view of another."""
    program = with_steps([position], lambda s: replace(s, choices=s.choices | {"with_scalar": False}), program)
    return fed_by(new_step(op, new_id(program), source), position, slot, program)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    slots: dict[int, list[tuple[int, int]]] = {}
    for position, step, place, value in site.tensors(program):
        late = -0.3 if is_between(program, place, value) else 1
        yield Edit((step.op, place, "returned"), True, partial(returning, value), late + 0.4)
        for who, change in (("", with_user), ("any, ", with_any_user)):
            for when, at in (("next", position + 1), ("last", len(program))):
                yield Edit((step.op, place, "second user"), who + when, partial(change, value, at), late)
        if isinstance(place, int):
            slots.setdefault(position, []).append((place, value))
            subject, made = (step.op, place, "look-alike"), [v for each in program.steps[:position] for v in each.ids]
            yield Edit(subject, "input", partial(_with_stranger, position, place, value), 0.3)
            if value in made:
                yield Edit(subject, "twin", partial(_with_twin, position, place, value), -0.4)
            for other in (*(v for v in made[:-4:-1] if v != value), ANY_OPERAND):
                yield Edit(subject, other, partial(with_operands, position, {place: other}))
    for position, ((first, x), *others) in slots.items():
        step, (second, y) = program.steps[position], (*others, (1, x))[0]
        for name, pair in {"swapped": (y, x), "first twice": (x, x), "second twice": (y, y)}.items() if others else ():
            yield Edit((step.op, "operands"), name, partial(with_operands, position, dict(zip((first, second), pair))))
        for op in _VIEWS if others or step.choices.get("with_scalar") else ():
            yield Edit((step.op, second, "view of the first"), op, partial(_with_view, op, position, x, second), 0.6)
