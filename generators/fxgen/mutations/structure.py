"""The changes to a whole pattern that rewrites most often overlook."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from fxgen.calls.written import by_rule
from fxgen.grow.builder import ANY_OPERAND
from fxgen.grow.chooser import RulePicker
from fxgen.mutations import surgery
from fxgen.mutations.edit import Edit, EditSite
from fxgen.mutations.operands import with_user
from fxgen.mutations.surgery import new_id
from fxgen.program.choices import NO_CHOICES, StepKind
from fxgen.program.program import Program
from fxgen.program.records import Leaf
from fxgen.program.sizes import is_static

_SOURCES = ("random", "constructor")  # families of rules that can stand in for a leaf


def _made_by(op: str, leaf: Leaf, program: Program) -> Program:
    choices = {"from_operand": False, "shape": leaf.type.shape, "dtype": leaf.type.dtype}
    return surgery.intercepted(surgery.new_step(op, new_id(program), leaf.id, **choices), 0, program)


def twice(shared: Collection[int], how: str, program: Program) -> Program:
    """The pattern and a copy with leaves of its own, but for `shared`. It is "alike", "redrawn" or "chained"."""
    offset = new_id(program)
    ids = {value: value if value in shared else value + offset for value in program.types()}
    copy = surgery.renumbered(program, ids)
    copy = replace(copy, leaves=tuple(replace(x, seed=x.seed + 37) for x in copy.leaves if x.id not in shared))
    if how == "chained":
        copy = surgery.redirected(copy, {ids[x.id]: program.outputs[0] for x in list(program.input_leaves())[:1]})
    elif how == "redrawn":
        copy = replace(copy, steps=tuple(replace(step, choices=NO_CHOICES) for step in copy.steps))
    return surgery.joined(replace(program, outputs=program.outputs[how == "chained" :]), copy)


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


def _sealed(program: Program) -> Program:
    """No result of the pattern is an output. Careful passes leave those alone."""
    outputs = program.outputs
    for value in outputs:
        program = with_user(value, len(program), program)
    return replace(program, outputs=program.outputs[len(outputs) :])


def _favour(dtype: str, g: RulePicker) -> None:
    g.builder.favourite_dtype = dtype


def _regrown(dtype: str, program: Program) -> Program:
    """The same operators and wiring on new leaves: a jump that single edits would need luck to make."""
    kept = {value for step in program.steps if step.kind is StepKind.IMPORTED for value in step.operands}
    program = surgery.redirected(program, {leaf.id: ANY_OPERAND for leaf in program.leaves if leaf.id not in kept})
    return surgery.inserted(program, 0, surgery.drawn(partial(_favour, dtype), new_id(program)))


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    # A careful pass leaves a pattern alone if something else reads its intermediates.
    uses, read = program.uses(), {value for step in program.steps for value in step.reads}
    if any(uses[value] > 1 for step in program.steps for value in step.ids):
        ends = [step.ids[0] for step in program.steps if step.ids and read.isdisjoint(step.ids)]
        yield from (Edit(("end", n, "alone"), True, partial(surgery.only_for, end), -1) for n, end in enumerate(ends))
    inputs = [leaf.id for leaf in program.input_leaves()]
    weights = [leaf.id for leaf in program.leaves if leaf.kind != "input"]
    for change in (_sealed, _numbered, _nested, _in_other_mode):
        yield Edit((change.__name__,), True, change)
    for what, shared in {"nothing": [], "inputs": inputs, "weights": weights, "all": inputs + weights}.items():
        yield from (Edit(("twice", what), how, partial(twice, shared, how)) for how in ("alike", "redrawn", "chained"))
    yield from (Edit(("regrown",), dtype, partial(_regrown, dtype), 1) for dtype in site.settings.dtypes[:6])
    static = [leaf for leaf in site.leaves(program) if all(map(is_static, leaf.type.shape or ()))]
    for number, leaf in enumerate(static[:2]):
        for family in _SOURCES:
            for op in site.settings.families.get(family, []):
                yield Edit(("source", number, family), op, partial(_made_by, op, leaf))
