"""Changes to a program's records. The result is valid again only after a rebuild."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fxgen.grow.builder import ANY_OPERAND
from fxgen.grow.settings import FREE_FILLS, Settings
from fxgen.program import dtypes as dt
from fxgen.program.choices import Choices, StepKind
from fxgen.program.contents import LAYOUTS
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.sizes import depends_on_data, is_static

_UNKNOWN = Type((), "float32")


@dataclass(frozen=True)
class Drawn(Step):
    """Stands for steps that the rebuild draws. Its result is the first that `draw` gives, or else its first operand."""

    draw: Any = None  # takes a RulePicker and the operands


def drawn(draw: Callable[..., Any], result: int, *operands: int) -> Step:
    return Drawn("", results=((result, _UNKNOWN),), operands=operands, draw=draw)


def new_step(op: str, result: int, *operands: int, **choices: object) -> Step:
    """A hint to a rule, with the id that its result is to have."""
    return Step(op, results=((result, _UNKNOWN),), operands=operands, choices=Choices(choices))


def new_id(program: Program) -> int:
    results = [value for step in program.steps for value, _ in step.results]
    return max(results + [leaf.id for leaf in program.leaves], default=-1) + 1


def is_free(leaf: Leaf) -> bool:
    return leaf.kind != "layer" and leaf.fill in FREE_FILLS


def can_be_a_leaf(kind: Type) -> bool:
    return kind.shape is not None and kind.dtype in dt.EVERY and not any(map(depends_on_data, kind.shape))


def largest_leaf(program: Program) -> int:
    return max([math.prod([n for n in x.type.shape or () if type(n) is int]) for x in program.leaves], default=0)


def outgrows(edited: Program, program: Program, settings: Settings) -> bool:
    """Whether an edit has made a leaf too large. In a large program, two equal sizes can take all memory."""
    return (largest := largest_leaf(edited)) > settings.max_elements and largest > largest_leaf(program)


def with_steps(positions: Collection[int], change: Callable[[Step], Step], program: Program) -> Program:
    return replace(program, steps=tuple([change(s) if at in positions else s for at, s in enumerate(program.steps)]))


def with_step(program: Program, position: int, step: Step) -> Program:
    return with_steps((position,), lambda _: step, program)


def with_operands(position: int, values: Mapping[int, int], program: Program) -> Program:
    """`values` are by slot."""
    step = program.steps[position]
    operands = tuple((dict(enumerate(step.operands)) | dict(values)).values())
    return with_step(program, position, replace(step, operands=operands))


def inserted(program: Program, position: int, step: Step) -> Program:
    return replace(program, steps=(*program.steps[:position], step, *program.steps[position:]))


def fed_by(step: Step, position: int, slot: int, program: Program) -> Program:
    """With a new step that gives an operand of the one at `position`."""
    return inserted(with_operands(position, {slot: step.ids[0]}, program), position, step)


def returning(value: int, program: Program) -> Program:
    return replace(program, outputs=(*program.outputs, value))


def _moved(values: tuple[int, ...], ids: Mapping[int, int]) -> tuple[int, ...]:
    return tuple([ids.get(value, value) for value in values])


def reading(step: Step, ids: Mapping[int, int]) -> Step:
    return step if ids.keys().isdisjoint(step.operands) else replace(step, operands=_moved(step.operands, ids))


def redirected(program: Program, ids: Mapping[int, int], start: int = 0) -> Program:
    """The steps from `start` on, and the outputs, take other values."""
    steps = (*program.steps[:start], *(reading(step, ids) for step in program.steps[start:]))
    return replace(program, steps=steps, outputs=_moved(program.outputs, ids))


def intercepted(step: Step, position: int, program: Program) -> Program:
    """With a new step at `position`. What follows takes its result in place of its first operand."""
    return inserted(redirected(program, {step.operands[0]: step.ids[0]}, position), position, step)


def renumbered(program: Program, ids: Mapping[int, int]) -> Program:
    steps = [replace(step, results=tuple((ids[value], kind) for value, kind in step.results)) for step in program.steps]
    leaves = tuple(replace(leaf, id=ids[leaf.id]) for leaf in program.leaves)
    return redirected(replace(program, leaves=leaves, steps=tuple(steps)), ids)


def joined(first: Program, second: Program) -> Program:
    parts = {name: getattr(first, name) + getattr(second, name) for name in ("leaves", "steps", "outputs", "imports")}
    return replace(first, bindings=second.bindings + first.bindings, **parts)


def _consistent(leaf: Leaf) -> Leaf:
    if not all(map(is_static, leaf.type.shape or ())):
        leaf = replace(leaf, kind="input")
    else:
        leaf = leaf if leaf.declared == "auto" else replace(leaf, declared="auto")
    if leaf.kind == "parameter" and leaf.type.dtype not in dt.FLOATS:
        leaf = replace(leaf, kind="buffer")
    if leaf.kind != "input" and leaf.layout not in LAYOUTS[:2]:
        leaf = replace(leaf, layout=LAYOUTS[0])
    return leaf


def with_leaves(program: Program, change: Callable[[Leaf], Leaf | None]) -> Program:
    """`change` applied to the tensor leaves; None keeps a leaf as it is."""
    leaves = (
        leaf if leaf.kind == "layer" or leaf.fill == "control" else change(leaf) or leaf for leaf in program.leaves
    )
    return replace(program, leaves=tuple(map(_consistent, leaves)))


def with_fields(ids: Collection[int], fields: Mapping[str, Any], program: Program) -> Program:
    """`fields` are those of a leaf, or its type's `shape` and `dtype`."""
    of_type = {name: value for name, value in fields.items() if name in Type._fields}
    own = {name: value for name, value in fields.items() if name not in of_type}
    leaves = [
        _consistent(replace(x, type=x.type._replace(**of_type), **own)) if x.id in ids else x for x in program.leaves
    ]
    return replace(program, leaves=tuple(leaves))


def resized(leaf: Leaf, change: Callable[[Any], Any]) -> Leaf:
    return replace(leaf, type=Type(tuple(map(change, leaf.type.shape or ())), leaf.type.dtype))


def with_sizes(sizes: Mapping[Any, Any], program: Program) -> Program:
    return with_leaves(program, lambda leaf: resized(leaf, lambda size: sizes.get(size, size)))


def bypassed(position: int, operand: int, program: Program) -> Program:
    """Without a step: what read its results reads one of its operands."""
    step, layers = program.steps[position], {leaf.id for leaf in program.leaves if leaf.kind == "layer"}
    source = next((value for value in step.operands[operand:] if value not in layers), ANY_OPERAND)
    rest = program.steps[:position] + program.steps[position + 1 :]
    return redirected(replace(program, steps=rest), dict.fromkeys(step.ids, source))


def cut_out(positions: Collection[int], program: Program, kind: str = "input") -> Program:
    """Without some steps: leaves stand in for their results, and what they read becomes an output."""
    gone = [step for at, step in enumerate(program.steps) if at in positions]
    rest = tuple(step for at, step in enumerate(program.steps) if at not in positions)
    made = {value for step in rest for value in step.ids}
    still_read = {value for step in rest for value in step.operands}
    # An imported call has no rule that would give it indices of their own.
    indices = {value for step in rest if step.kind is StepKind.IMPORTED for value in step.operands}
    leaves = [
        _consistent(Leaf(value, kind, type_, value, 2 if value in indices and type_.dtype == "int64" else "normal"))
        for step in gone
        for value, type_ in step.results
        if value in still_read and can_be_a_leaf(type_)
    ]
    outputs = [value for value in program.outputs if not any(value in step.ids for step in gone)]
    outputs += [
        value for step in gone for value in step.reads if value in made and value not in {*still_read, *outputs}
    ]
    return replace(program, leaves=(*program.leaves, *leaves), steps=rest, outputs=tuple(outputs))


def only_for(output: int, program: Program) -> Program:
    """With this one output, and the steps that it needs."""
    live, steps = {output}, []
    for step in reversed(program.steps):
        if live.intersection(step.ids):
            live.update(step.operands)
            steps.append(step)
    return replace(program, steps=tuple(reversed(steps)), outputs=(output,))


def without_output(output: int, program: Program) -> Program:
    left = list(program.outputs)
    if len(left) > 1 and output in left:
        left.remove(output)
    return replace(program, outputs=tuple(left))
