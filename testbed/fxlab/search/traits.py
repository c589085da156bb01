"""The situations in which a program puts the operators that matter. The search prefers ones that it hasn't tried."""

from collections.abc import Collection, Iterator
from typing import Any

from fxgen import Program
from fxgen.toolkit import Step, Type

SETTING = "setting"  # marks the traits of a step's arguments and operands' types, as against those of its neighbours
_SPELLING = ("form", "infix", "spread", "spelling", "by_position", "usual", "named")


def _choices(step: Step) -> list[tuple[str, str]]:
    return list(step.choices.without(*_SPELLING).spelled())


def _outline(kind: Type, result: Type) -> Any:
    """What rewrites tend to assume about a shape."""
    shape = kind.shape or ()
    return len(shape) == 0, kind.shape == result.shape, 0 in shape, 1 in shape, len(set(shape)) < len(shape)


def _of_step(step: Step, types: dict[int, Type]) -> Iterator[Any]:
    operands, result = [types[value] for value in step.reads[:3]], step.results[0][1] if step.results else None
    yield from _choices(step)
    yield tuple(len(kind.shape or ()) for kind in operands)
    if result:
        yield (*(kind.dtype for kind in operands), result.dtype)
        yield from ((position, _outline(kind, result)) for position, kind in enumerate(operands))


def traits(program: Program, operators: Collection[str]) -> set[Any]:
    """With no operators named, all matter."""
    types, leaves = program.types(), {leaf.id: (leaf.kind, leaf.layout) for leaf in program.leaves}
    makers = {value: step for step in program.steps for value, _ in step.results}
    uses = program.uses()
    written = {step.writes for step in program.steps}
    found: set[Any] = set()
    for step in program.steps:
        if operators and step.op not in operators:
            continue
        found.update((SETTING, step.op, trait) for trait in _of_step(step, types))
        for position, value in enumerate((*step.reads, *step.ids)):
            found.add(
                (
                    step.op,
                    position,
                    uses[value] - program.outputs.count(value) > 1,
                    value in program.outputs,
                    value in written,
                )
            )
        for position, value in enumerate(step.reads):
            maker = makers.get(value)
            found.add((step.op, position, maker.op if maker else leaves[value]))
            if maker and maker.op in operators:
                found.update((step.op, own, maker.op, its) for own in _choices(step) for its in _choices(maker))
    return found
