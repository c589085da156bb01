"""A real model's program as short stretches of its steps, and those at small sizes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse, islice
from typing import Any

from fxgen.grow.settings import Settings
from fxgen.mutations.rebuilding import region, weights_in
from fxgen.program.program import Program
from fxgen.program.records import REFERENCE
from fxgen.program.sizes import concrete
from fxgen.shrink import with_small_sizes

_MOST_STEPS, _MOST_ELEMENTS = 150, 1 << 21  # of a program that isn't large
_PATTERN, _STRETCH = 8, 24  # steps. Any run as long as the first lies within some stretch
_MOST_STRETCHES = 32


def elements(program: Program) -> int:
    shapes = [concrete(kind.shape or (), dict(program.bindings)) for kind in program.types().values()]
    layers = sum(weights_in(leaf.code) for leaf in program.leaves if leaf.code)
    return layers + sum(math.prod(size for size in shape if type(size) is int) for shape in shapes)


def is_large(program: Program) -> bool:
    return len(program) > _MOST_STEPS or elements(program) > _MOST_ELEMENTS


def _stretches(program: Program) -> Iterator[range]:
    """They overlap. One that only repeats earlier ones, as a model's second layer does, is left out."""
    codes, seen = {leaf.id: leaf.code for leaf in program.leaves}, set[Any]()
    kinds = [
        (REFERENCE.sub(lambda found: codes.get(int(found[1]), ""), step.code), *(kind for _, kind in step.results))
        for step in program.steps
    ]
    for start in range(0, max(len(kinds) - _PATTERN + 1, 1), _STRETCH - _PATTERN):
        within = kinds[start : start + _STRETCH]
        runs = {tuple(within[at : at + _PATTERN]) for at in range(max(len(within) - _PATTERN + 1, 1))}
        if not runs <= seen:
            seen |= runs
            yield range(start, start + len(within))


def parts_of(program: Program, settings: Settings) -> Iterator[Program]:
    """At their real sizes."""
    settings = replace(settings, max_ops=max(settings.max_ops, _STRETCH + 1))
    parts = (region(program, stretch, 0, settings) for stretch in islice(_stretches(program), _MOST_STRETCHES))
    return (part for part in parts if part.steps)


def _narrow_dims(program: Program) -> int:
    return sum(size in (1, 2) for kind in program.types().values() for size in kind.shape or ())


def _small(part: Program, settings: Settings) -> Program:
    """No size goes below 3: a normalization of two elements gives 1 and -1, whatever they were."""
    return with_small_sizes(part, settings, lambda smaller: _narrow_dims(smaller) <= _narrow_dims(part))


def small_parts_of(program: Program, settings: Settings) -> Iterator[Program]:
    """One that can't be made small is left out."""
    return filterfalse(is_large, (_small(part, settings) for part in parts_of(program, settings)))
