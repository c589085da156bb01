"""The changes to a pattern's structure that rewrites most often overlook. Each result needs a rebuild."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fxgen.edit.linking import is_free, new_id, new_step
from fxgen.edit.rebuilding import only_for, with_leaves, with_step
from fxgen.edit.written import by_rule
from fxgen.grow.settings import Settings
from fxgen.program.expressions import OMIT
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step
from fxgen.program.sizes import depends_on_data, is_static

_SOURCES = ("random", "constructor")  # families of rules that can stand in for a leaf
_PLAIN_WRITE = {"with_scalar": True, "scalar": 2, "alpha": OMIT}

Change = Callable[[Program], Program]  # it can be pickled, and its result needs a rebuild
Changes = Iterator[tuple[tuple[Any, ...], Any, Change]]  # what is changed, to which value, and how


def with_operand(program: Program, position: int, slot: int, value: int) -> Program:
    step = program.steps[position]
    return with_step(
        program, position, replace(step, operands=(*step.operands[:slot], value, *step.operands[slot + 1 :]))
    )


def inserted(program: Program, position: int, step: Step) -> Program:
    return replace(program, steps=(*program.steps[:position], step, *program.steps[position:]))


def redirected(program: Program, old: int, new: int, start: int = 0) -> Program:
    """The steps from `start` on, and the outputs, take `new` where they took `old`."""

    def moved(values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(new if value == old else value for value in values)

    steps = [replace(step, operands=moved(step.operands)) for step in program.steps[start:]]
    return replace(program, steps=(*program.steps[:start], *steps), outputs=moved(program.outputs))


def returning(value: int, program: Program) -> Program:
    return replace(program, outputs=(*program.outputs, value))


def with_user(value: int, position: int, program: Program) -> Program:
    op = "logical_not" if program.types()[value].dtype == "bool" else "neg"
    return returning(new_id(program), inserted(program, position, new_step(op, new_id(program), value)))


def _with_write(value: int, position: int, program: Program) -> Program:
    frozen = {leaf.id for leaf in program.leaves if leaf.id == value and leaf.kind != "input"}
    program = with_leaves(program, lambda leaf: replace(leaf, kind="buffer") if leaf.id in frozen else None)
    return returning(value, inserted(program, position, new_step("add_", new_id(program), value, **_PLAIN_WRITE)))


def _with_write_through_a_view(value: int, position: int, program: Program) -> Program:
    """After a direct write, a capture has later steps read the write's node. This one leaves no such trace."""
    view = new_step("unsqueeze", new_id(program) + 1, value)
    written = _with_write(value, position, program)
    return inserted(with_operand(written, position, 0, view.ids[0]), position, view)


def with_stranger(position: int, slot: int, program: Program) -> Program:
    """An operand gives way to an input of the same type."""
    leaf = Leaf(new_id(program), "input", program.types()[program.steps[position].operands[slot]], seed=position + 71)
    return with_operand(replace(program, leaves=(*program.leaves, leaf)), position, slot, leaf.id)


def _with_twin(position: int, slot: int, program: Program) -> Program:
    """An operand gives way to the result of the same operator, with whatever arguments its rule draws."""
    value = program.steps[position].operands[slot]
    maker = next(step for step in program.steps if value in step.ids)
    twin = new_step(maker.op, new_id(program), *maker.operands)
    return returning(value, inserted(with_operand(program, position, slot, twin.ids[0]), position, twin))


def _with_view(op: str, position: int, source: int, slot: int, program: Program) -> Program:
    """An operand gives way to a view of another."""
    view = new_step(op, new_id(program), source)
    return inserted(with_operand(program, position, slot, view.ids[0]), position, view)


def _with_operands(position: int, operands: tuple[int, ...], program: Program) -> Program:
    return with_step(program, position, replace(program.steps[position], operands=operands))


def _made_by(op: str, leaf: Leaf, program: Program) -> Program:
    choices = {"from_operand": False, "shape": leaf.type.shape, "dtype": leaf.type.dtype}
    step = new_step(op, new_id(program), leaf.id, **choices)
    return inserted(redirected(program, leaf.id, step.ids[0]), 0, step)


def _twice(shared: Collection[int], how: str, program: Program) -> Program:
    """The pattern and a copy with leaves of its own, but for `shared`. It is "alike", "redrawn" or "chained"."""
    offset = new_id(program)
    ids = {value: value if value in shared else value + offset for value in program.types()}
    leaves = [replace(leaf, id=ids[leaf.id], seed=leaf.seed + 37) for leaf in program.leaves if leaf.id not in shared]
    if how == "chained":
        ids |= {leaf.id: program.outputs[0] for leaf in list(program.input_leaves())[:1]}
    steps = [
        replace(
            step,
            results=tuple((ids[value], kind) for value, kind in step.results),
            operands=tuple(ids.get(value, value) for value in step.operands),
            choices=() if how == "redrawn" else step.choices,
        )
        for step in program.steps
    ]
    outputs = (*program.outputs[how == "chained" :], *(ids[value] for value in program.outputs))
    return replace(program, leaves=(*program.leaves, *leaves), steps=(*program.steps, *steps), outputs=outputs)


def _again(position: int, slot: int, program: Program) -> Program:
    """The step once more, outside the pattern, on an input of its own."""
    step, result = program.steps[position], new_id(program)
    copy = replace(step, results=((result, step.results[0][1]),))
    return with_stranger(len(program), slot, returning(result, inserted(program, len(program), copy)))


def _numbered(program: Program) -> Program:
    """Its layers and weights are named as those of an `nn.Sequential` are."""
    held = [leaf.id for leaf in program.leaves if leaf.kind != "input"]
    leaves = [replace(leaf, name=str(held.index(leaf.id))) if leaf.id in held else leaf for leaf in program.leaves]
    return replace(program, leaves=tuple(leaves), steps=tuple(replace(step, scope="") for step in program.steps))


def _nested(program: Program) -> Program:
    steps = [replace(step, scope=f"block{position % 2}") for position, step in enumerate(program.steps)]
    return replace(program, steps=tuple(steps))


def _in_other_mode(program: Program) -> Program:
    return replace(program, training=not program.training, steps=tuple(map(by_rule, program.steps)))


def sealed(program: Program) -> Program:
    """No result of the pattern is an output. Careful passes leave those alone."""
    outputs = program.outputs
    for value in outputs:
        program = with_user(value, len(program), program)
    return replace(program, outputs=program.outputs[len(outputs) :])


def _of_step(program: Program, settings: Settings, position: int) -> Changes:
    step, types, end = program.steps[position], program.types(), len(program)
    fixed = {leaf.id for leaf in program.leaves if not is_free(leaf)}
    fixed |= {value for value, kind in types.items() if kind.shape is None or any(map(depends_on_data, kind.shape))}
    made = {value for each in program.steps for value in each.ids}
    slots = [(slot, value) for slot, value in enumerate(step.operands) if value in types and value not in fixed]
    for place, value in [*slots, *(("result", value) for value in step.ids if value not in fixed)]:
        yield (step.op, place, "returned"), True, partial(returning, value)
        for when, at in (("next", position + 1), ("last", end)):
            yield (step.op, place, "second user"), when, partial(with_user, value, at)
            if settings.mutation:
                yield (step.op, place, "written to"), when, partial(_with_write, value, at)
        if settings.mutation:
            yield (step.op, place, "written to"), "a view", partial(_with_write_through_a_view, value, position + 1)
    for slot, value in slots:
        yield (step.op, slot, "look-alike"), "input", partial(with_stranger, position, slot)
        if value in made:
            yield (step.op, slot, "look-alike"), "twin", partial(_with_twin, position, slot)
    if len(slots) > 1:
        (first, x), (second, y) = slots[:2]
        for name, pair in (("swapped", (y, x)), ("first twice", (x, x)), ("second twice", (y, y))):
            operands = tuple(dict(zip((first, second), pair)).get(at, value) for at, value in enumerate(step.operands))
            yield (step.op, "operands"), name, partial(_with_operands, position, operands)
        for op in ("transpose", "select"):
            yield (step.op, second, "view of the first"), op, partial(_with_view, op, position, x, second)
    if weights := [leaf.id for leaf in program.leaves if leaf.kind != "input" and leaf.id in step.operands]:
        yield (step.op, "weights used twice"), True, partial(_twice, weights, "alike")
        if slots and step.ids:
            yield (step.op, "weights used elsewhere"), True, partial(_again, position, slots[0][0])


def without_other_users(program: Program) -> Changes:
    """A careful pass leaves a pattern alone if something else reads its intermediates."""
    uses = program.uses()
    if any(uses[value] > 1 for step in program.steps for value in step.ids):
        read = {value for step in program.steps for value in step.reads}
        ends = [step.ids[0] for step in program.steps if step.ids and read.isdisjoint(step.ids)]
        for number, end in enumerate(ends):
            yield ("end", number, "alone"), True, partial(only_for, end)


def changes(program: Program, settings: Settings, positions: Collection[int]) -> Changes:
    for position in positions:
        yield from _of_step(program, settings, position)
    inputs = [leaf.id for leaf in program.input_leaves()]
    weights = [leaf.id for leaf in program.leaves if leaf.kind != "input"]
    for what, shared in {"nothing": [], "inputs": inputs, "weights": weights, "all": inputs + weights}.items():
        for how in ("alike", "redrawn", "chained"):
            yield ("twice", what), how, partial(_twice, shared, how)
    for change in (sealed, _numbered, _nested, _in_other_mode):
        yield (change.__name__,), True, change
    static = [leaf for leaf in program.leaves if is_free(leaf) and all(map(is_static, leaf.type.shape or ()))]
    for number, leaf in enumerate(static[:2]):
        for family in _SOURCES:
            for op in settings.families.get(family, []):
                yield ("source", number, family), op, partial(_made_by, op, leaf)
