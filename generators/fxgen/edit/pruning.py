"""The reducer's edits behind switches, so that Hypothesis can shrink a program by turning switches off."""

import random
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from fxgen.edit import oddities
from fxgen.edit.rebuilding import bypassed, cut_out, rebuild
from fxgen.grow.builder import SIMPLEST
from fxgen.grow.generation import with_input
from fxgen.grow.settings import Settings
from fxgen.program.calls import Call, satisfied
from fxgen.program.program import Program

# How many of the removals of each kind of oddity get a switch. Every switch slows every draw a little.
_REACH = {
    "scope": 1, "container": 1, "training": 1, "symbol": 3, "dtype": 4, "layout": 3, "keyword": 1, "name": 1,
    "fill": 1, "kind": 3, "dimension": 2, "output": 3, "declared": 1,
}  # fmt: skip
_ODDITY_SWITCHES = [(kind, index) for kind, reach in _REACH.items() for index in range(reach)]


class Switches(NamedTuple):
    """What to keep. How many there are depends on the unpruned program alone, so each keeps its meaning."""

    steps: tuple[bool, ...]  # off: new inputs stand in for the step's results
    links: tuple[bool, ...]  # off: the step's operand stands in for them
    choices: tuple[bool, ...]  # off: the step takes its simplest arguments
    oddities: tuple[bool, ...]


def switches(program: Program, draw: Callable[[int], tuple[bool, ...]]) -> Switches:
    count = len(program)
    return Switches(draw(count), draw(count), draw(count), draw(len(_ODDITY_SWITCHES)))


def _without_steps(program: Program, keep: Switches, least: int) -> Program:
    gone = [position for position in range(len(program)) if not (keep.steps[position] and keep.links[position])]
    gone = gone[: len(program) - least]
    for position in reversed(gone):
        program = cut_out(program, position, position + 1) if not keep.steps[position] else bypassed(program, position)
    return program


def _without_oddities(program: Program, keep: Switches, settings: Settings) -> Program:
    kept = dict(zip(_ODDITY_SWITCHES, keep.oddities))
    for kind, removals in groupby(list(oddities.removals(program, settings)), lambda removal: removal.kind):
        for index, removal in enumerate(removals):
            program = program if kept.get((kind, index), True) else removal.edit(program)
    return program


def pruned(program: Program, keep: Switches, settings: Settings) -> Program | None:
    """The program without what is switched off. None if that isn't one that the settings could give."""
    if all(map(all, keep)):
        return program
    steps = [
        step if kept else replace(step, choices=tuple((name, SIMPLEST) for name, _ in step.choices))
        for step, kept in zip(program.steps, keep.choices)
    ]
    program = _without_steps(replace(program, steps=tuple(steps)), keep, settings.min_ops)
    program = rebuild(program, settings, random.Random(0), keep_new=False)
    if (plainer := _without_oddities(program, keep, settings)) is not program:
        program = rebuild(plainer, settings, random.Random(0), keep_new=False)
    valid = len(program) >= settings.min_ops and satisfied(program, Call(program.bindings))
    return with_input(program, settings) if valid else None
