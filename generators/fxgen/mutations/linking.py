"""Rebuilding an edited program so that its steps still feed each other.

A rule that can't use the operand that it is offered takes another, which would cut a pattern in two. So the program
is rebuilt on other leaves, and with other choices, until every link holds.
"""

import random
from collections.abc import Callable
from dataclasses import replace

from fxgen.calls.written import by_rule
from fxgen.grow.builder import ANY_OPERAND
from fxgen.grow.generation import with_input
from fxgen.grow.settings import Settings
from fxgen.mutations.rebuilding import Rebuilder
from fxgen.mutations.surgery import Drawn, is_free, outgrows, resized, with_leaves, with_sizes
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type

_DTYPES = ("float32", "float32", "float32", "int64", "int8", "bool")


def synonyms(op: str, settings: Settings) -> list[str]:
    """The rules of its family that show in a graph under a name that it does, itself among them."""
    if (rule := settings.rules.get(op)) is None:
        return [op]
    names = {op.lower(), *rule.aka}
    return [name for name in settings.families[rule.family] if names & {name.lower(), *settings.rules[name].aka}]


def _links(program: Program) -> set[tuple[int, int]]:
    """Pairs of a step's first result and a value that it takes from another step. Each step is linked to itself."""
    steps = [step for step in program.steps if step.results and not isinstance(step, Drawn)]
    made = {value for step in steps for value, _ in step.results}
    return {(x.results[0][0], value) for x in steps for value in (x.results[0][0], *x.operands) if value in made}


def _on_other_leaves(program: Program, settings: Settings, rng: random.Random, size: int | None) -> Program:
    """Rules refit the other leaves to the first. With `size`, all sizes are that one: then most operands fit."""
    free = [leaf for leaf in program.leaves if is_free(leaf)]
    if not free:
        return program
    first = rng.choice([free[0], rng.choice(free)])
    shape = first.type.shape or ()
    if rng.random() < 0.6:
        shape = (*[rng.choice([2, 3, 1]) for _ in range(4)], *shape)[-rng.choice([1, 2, 2, 3, 3, 4, 4]) :]
    dtype = rng.choice([first.type.dtype] * 6 + [name for name in _DTYPES if name in settings.dtypes])

    def change(leaf: Leaf) -> Leaf:
        if is_free(leaf) and leaf.type == first.type:
            leaf = replace(leaf, type=Type(shape, dtype))
        return resized(leaf, lambda _: size) if size and is_free(leaf) else leaf

    return with_leaves(program, change)


def _loosened(step: Step, is_broken: bool, settings: Settings, rng: random.Random, odds: float) -> Step:
    if is_broken and rng.random() < 0.3:
        step = replace(by_rule(step), op=rng.choice(synonyms(step.op, settings)))
    if is_broken and len(step.operands) == 1 and rng.random() < 0.25:
        step = replace(step, operands=(ANY_OPERAND, *step.operands))  # it may fit as the second operand
    return replace(
        step, choices=step.choices.without(*[name for name, _ in step.choices.items() if rng.random() < odds])
    )


def with_telling_sizes(program: Program, settings: Settings, rng: random.Random) -> Program | None:
    """Sizes of 0 and 1 hide most confusions of dimensions, and small even ones hide remainders. None if it has none."""
    first = next((leaf.type.shape or () for leaf in program.leaves if is_free(leaf)), ())
    sizes = dict(zip([size for size in dict.fromkeys(first[-2:]) if size in (2, 3, 4)], (5, 7))) | {0: 3, 1: 3}
    if (edited := with_sizes(sizes, program)) == program:
        return None
    steps = [
        replace(step, choices=step.choices | {name: 3 for name, _ in step.choices.items() if step.choices.has(name, 1)})
        for step in map(by_rule, program.steps)
    ]
    return linked(replace(edited, steps=tuple(steps)), settings, rng, 6)


def linked(
    edited: Program,
    settings: Settings,
    rng: random.Random,
    tries: int = 30,
    keeps_leaves: bool = False,
    accepts: Callable[[Program], bool] = bool,
) -> Program | None:
    """The rebuilt program, or None if no try kept the links. The first tries change the least."""
    wanted, broken = _links(edited), set[int]()
    for attempt in range(tries):
        program, size = edited, rng.choice([None, 2, 3]) if attempt > 2 and not keeps_leaves else None
        if attempt:
            odds = 0.5 * attempt / tries * rng.random()
            steps = [_loosened(step, not broken.isdisjoint(step.ids), settings, rng, odds) for step in edited.steps]
            program = replace(edited, steps=tuple(steps))
        if attempt > 2 and not keeps_leaves:
            program = _on_other_leaves(program, settings, rng, size)
            if outgrows(program, edited, settings):
                continue
        b = Rebuilder(program, settings, rng)
        b.favourite_dtype, b.odd_layouts, b.size_pool = "float32", 0, [size] if size else [2, 3, 4]
        built = b.rebuilt(keep_new=any(isinstance(step, Drawn) for step in edited.steps))
        broken = {user for user, _ in wanted - _links(built)}
        if not broken and accepts(built):
            return with_input(built, settings)
    return None
