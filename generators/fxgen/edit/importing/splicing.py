"""An example inside a larger program: fed by other operators, read by others, or next to a copy of itself."""

import random
from collections.abc import Mapping
from dataclasses import replace

from fxgen.edit.rebuilding import rebuild, side_by_side
from fxgen.grow.builder import Builder, Value
from fxgen.grow.chooser import NO_FOCUS, Focus
from fxgen.grow.generation import Generator, random_program
from fxgen.grow.settings import Settings
from fxgen.program.program import Program

_TRIES = 6


def _producer(generator: Generator, value: Value) -> Value:
    """A value of the same type that some operator computes from it."""
    b = generator.builder
    for _ in range(_TRIES):
        before = len(b.steps)
        generator.attempt(lambda: generator.single(value))
        new = b.steps[before:]
        results = [b.values[result] for step in new if value.id in step.reads for result in step.ids]
        if alike := [x for x in results if not x.scalar and (x.shape, x.dtype) == (value.shape, value.dtype)]:
            return alike[0]
        for _ in new:
            b.undo()
    return value


def _surrounded(program: Program, settings: Settings, rng: random.Random, focus: Focus) -> Program:
    def feed(b: Builder) -> Mapping[int, int]:
        free = [b.values[leaf.id] for leaf in program.input_leaves() if b.is_free(b.values[leaf.id])]
        return {x.id: _producer(Generator(b, focus), x).id for x in rng.sample(free, min(len(free), 2))}

    def read(b: Builder) -> None:
        generator = Generator(b, focus)
        for _ in range(rng.randint(1, 2)):
            generator.attempt(lambda: generator.single(b.value(rng.choice(program.outputs))))

    return rebuild(program, settings, rng, {0: feed, len(program): read})


def _joined(first: Program, second: Program, settings: Settings, rng: random.Random) -> Program:
    """The second reads results or inputs of the first, wherever one has the type of an input of its own."""
    joined = side_by_side([first, second], settings, rng)
    types, ours = joined.types(), first.types()
    offered = rng.choice([first.outputs, [leaf.id for leaf in first.leaves if leaf.fill == "normal" and not leaf.code]])
    moved = {}
    for leaf in (leaf for leaf in joined.leaves if leaf.id not in ours and leaf.fill == "normal" and not leaf.code):
        if (alike := [value for value in offered if types.get(value) == leaf.type]) and rng.random() < 0.7:
            moved[leaf.id] = rng.choice(alike)
    steps = tuple(replace(step, operands=tuple(moved.get(v, v) for v in step.operands)) for step in joined.steps)
    return rebuild(replace(joined, steps=steps), settings, rng)


def spliced(
    example: Program, other: Program, settings: Settings, rng: random.Random, focus: Focus = NO_FOCUS
) -> Program:
    """`other` is another example, or the same."""
    way = rng.choice(["surrounded", "surrounded", "twice", "with another", "in a generated one"])
    if way == "twice" or way == "with another":
        return _joined(example, example if way == "twice" else other, settings, rng)
    if way == "in a generated one":
        example = _joined(example, random_program(settings, rng, focus, 2), settings, rng)
    return _surrounded(example, settings, rng, focus)
