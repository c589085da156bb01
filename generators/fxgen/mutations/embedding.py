"""An example inside a larger program: fed by other operators, read by others, or next to a copy of itself."""

import random

from fxgen.grow.builder import Value
from fxgen.grow.chooser import NO_FOCUS, RulePicker
from fxgen.grow.generation import random_program
from fxgen.grow.settings import Settings
from fxgen.mutations.operands import with_any_user
from fxgen.mutations.rebuilding import rebuild, side_by_side
from fxgen.mutations.splice import through
from fxgen.mutations.surgery import is_free, redirected
from fxgen.program.program import Program

_TRIES = 6


def _producer(g: RulePicker, value: Value) -> list[Value]:
    """Values of the same type that some operator computes from it."""
    for _ in range(_TRIES):
        alike = [x for x in g.single(value) if not x.scalar and (x.shape, x.dtype) == (value.shape, value.dtype)]
        if alike and value.id in g.builder.steps[-1].reads:
            return alike
        g.builder.undo()
    return []


def _surrounded(program: Program, settings: Settings, rng: random.Random) -> Program:
    free = [leaf.id for leaf in program.input_leaves() if is_free(leaf)]
    for value in rng.choices(program.outputs, k=rng.randint(1, 2)):
        program = with_any_user(value, len(program), program)
    for value in rng.sample(free, min(len(free), 2)):
        program = through(_producer, 0, value, program)
    return rebuild(program, settings, rng, keep_new=True)


def _joined(first: Program, second: Program, settings: Settings, rng: random.Random) -> Program:
    """The second reads results or inputs of the first, wherever one has the type of an input of its own."""
    joined = side_by_side([first, second], settings, rng)
    types, ours = joined.types(), first.types()
    offered = rng.choice([first.outputs, [leaf.id for leaf in first.leaves if leaf.fill == "normal" and not leaf.code]])
    moved = {}
    for leaf in (leaf for leaf in joined.leaves if leaf.id not in ours and leaf.fill == "normal" and not leaf.code):
        if (alike := [value for value in offered if types.get(value) == leaf.type]) and rng.random() < 0.7:
            moved[leaf.id] = rng.choice(alike)
    return rebuild(redirected(joined, moved), settings, rng, keep_new=True)


def spliced(example: Program, other: Program, settings: Settings, rng: random.Random) -> Program:
    """`other` is another example, or the same."""
    way = rng.choice(["surrounded", "surrounded", "twice", "with another", "in a generated one"])
    if way == "twice" or way == "with another":
        return _joined(example, example if way == "twice" else other, settings, rng)
    if way == "in a generated one":
        example = _joined(example, random_program(settings, rng, NO_FOCUS, 2), settings, rng)
    return _surrounded(example, settings, rng)
