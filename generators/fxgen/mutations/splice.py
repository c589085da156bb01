"""New operators in and around a step, which the rebuild draws."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fxgen.grow import idioms
from fxgen.grow.builder import Value
from fxgen.grow.chooser import RulePicker
from fxgen.grow.generation import Generator, seal
from fxgen.mutations.edit import Edit, EditSite, is_between
from fxgen.mutations.surgery import drawn, inserted, intercepted, new_id, with_steps
from fxgen.program.program import Program
from fxgen.program.records import Step

_SHY = ("neg", "transpose", "clone", "to", "t", "slice", "expand", "unsqueeze", "mul", "view", "contiguous")


def _shy_operator(g: RulePicker, value: Value) -> list[Value]:
    """One that a pass may look through."""
    return g.builder.apply(g.rng.choice(_SHY), value)


def _flat_view(g: RulePicker, value: Value) -> None:
    """`view` fails on the wrong strides, which is how a changed layout shows."""
    seal(g.builder, g.builder.apply("view", value, way="flat")[0])


def _repeat(g: RulePicker) -> None:
    idioms.repeat(g, (None, *g.builder.steps)[-1])


def _move(g: RulePicker) -> None:
    Generator(g.builder, g.focus).move()


def through(draw: Callable[..., Any], position: int, value: int, program: Program) -> Program:
    return intercepted(drawn(draw, new_id(program), value), position, program)


def beside(draw: Callable[..., Any], position: int, program: Program) -> Program:
    return inserted(program, position, drawn(draw, new_id(program)))


def _any_operator(step: Step) -> Step:
    return drawn(RulePicker.single, step.ids[0], *step.operands) if step.ids else step


def swapped(position: int, program: Program) -> Program:
    return with_steps([position], _any_operator, program)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    for position, step, place, value in site.tensors(program):
        at = position + (place == "result")
        late = 0 if is_between(program, place, value) else 2
        for how, draw in (("shy", _shy_operator), ("any", RulePicker.single)):
            yield Edit((step.op, place, "spliced"), how, partial(through, draw, at, value), late)
        if place == "result":
            for when, later in (("next", at), ("last", len(program))):
                yield Edit((step.op, place, "viewed"), when, partial(through, _flat_view, later, value), 1)
    for position, step in site.steps(program):
        yield Edit((step.op, "as", "any"), True, partial(swapped, position), 2)
        yield Edit((step.op, "step", "repeated"), True, partial(beside, _repeat, position + 1), 1)
        yield Edit((step.op, "step", "among others"), "a move", partial(beside, _move, position + 1), 2)
        yield Edit((step.op, "step", "among others"), "draws", partial(beside, idioms.draws, position), 2)
