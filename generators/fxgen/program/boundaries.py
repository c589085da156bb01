"""Calls that land on both sides of what a program decides: its checks, and the min, max and remainders in its sizes."""

import random
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import sympy

from fxgen.program.calls import DOMAINS, Call, draw_call, holds, redrawn, satisfied
from fxgen.program.records import ProgramData
from fxgen.program.sizes import Max, Min, Mod, Size, evaluate, is_static, symbols_in, symbols_named_in

Bindings = dict[str, Any]

_LARGEST = 13  # past the last edge of every condition that the rules write
_NUDGE = 2.0**-10  # exact in float32, beside the bounds that the rules write
_MOST_POINTS = 400
_EDGES_A_CHECK = 6
_REPAIRS = 12
_CANDIDATES = 30
_NUMBER = re.compile(r"(?<![\w.])-?\d+\.\d+")


class Edges(NamedTuple):
    valid: list[Call]
    breaking: list[Call]


def _axis(program: ProgramData, name: str, condition: str, resize: bool) -> list[Any]:
    """The values to try for a symbol, in order."""
    if name[0] == "s":
        least, example = max(dict(program.minimums).get(name, 0), 2), dict(program.bindings)[name]
        return list(range(least, _LARGEST + 1)) if resize and example >= least else [example]
    dtype = next(leaf.type.dtype for leaf in program.leaves if f"u{leaf.id}" == name)
    if dtype == "float32":
        marks = {*DOMAINS[dtype], *map(float, _NUMBER.findall(condition))}
        return sorted({mark + nudge for mark in marks for nudge in (-_NUDGE, 0, _NUDGE)})
    return list(DOMAINS[dtype] if dtype == "bool" else range(_LARGEST + 1))


def _crossings(condition: str, axes: dict[str, list[Any]], rng: random.Random) -> list[list[tuple[Bindings, Bindings]]]:
    """Pairs of neighbouring points, of which the first meets the condition and the second doesn't.

    They are grouped by the symbol that differs and its direction: each group is one side of what the condition admits.
    """
    points = list(islice(product(*(range(len(axis)) for axis in axes.values())), _MOST_POINTS + 1))
    if len(points) > _MOST_POINTS:
        points = [tuple(rng.randrange(len(axis)) for axis in axes.values()) for _ in range(_MOST_POINTS)]
    sides: dict[tuple[str, int], list[tuple[Bindings, Bindings]]] = {}
    for point in points:
        inside = {name: axis[index] for (name, axis), index in zip(axes.items(), point)}
        for (name, axis), index in zip(axes.items(), point) if holds(condition, inside) else ():
            for step in (-1, 1):
                if 0 <= index + step < len(axis) and not holds(
                    condition, outside := inside | {name: axis[index + step]}
                ):
                    sides.setdefault((name, step), []).append((inside, outside))
    return list(sides.values())


def _completed(
    program: ProgramData, point: Bindings, others: list[str], rng: random.Random, resize: bool
) -> Call | None:
    """The point, with values of the other symbols that meet the other conditions. The example's, if they do."""
    for attempt in range(_REPAIRS):
        bindings = dict(redrawn(program, rng, 2 if resize and attempt > 4 else None) if attempt else program.bindings)
        if all(holds(condition, bindings | point) for condition in others):
            return Call(tuple((bindings | point).items()), 1)
    return None


def edges(program: ProgramData, rng: random.Random, *, resize: bool = False) -> Edges:
    """For each check, the nearest calls that pass it, and the nearest that break it and no other.

    An assert that is off by one shows only there, and a dropped one hides behind any other that a call breaks.
    """
    conditions = list(dict.fromkeys(step.condition for step in program.steps if step.condition))
    found = Edges([], [])
    for condition in conditions:
        others = [other for other in conditions if other != condition]
        axes = {name: _axis(program, name, condition, resize) for name in symbols_named_in(condition)}
        sides = [rng.sample(side, min(len(side), _EDGES_A_CHECK)) for side in _crossings(condition, axes, rng)]
        in_turn = (side[turn] for turn in range(_EDGES_A_CHECK) for side in sides if turn < len(side))
        pairs = ([_completed(program, point, others, rng, resize) for point in pair] for pair in in_turn)
        for inside, outside in islice(filter(any, pairs), _EDGES_A_CHECK):
            found.valid.extend([inside] if inside else [])
            found.breaking.extend([outside] if outside else [])
    return Edges(*(list(dict.fromkeys(calls)) for calls in found))


def breaking_calls(
    program: ProgramData, rng: random.Random, *, resize: bool = False, near: Edges | None = None
) -> list[Call]:
    """Calls that break a check: those at its edges, which the caller may have found, and then a few from anywhere."""
    if not any(step.condition for step in program.steps):
        return []
    anywhere = (Call(redrawn(program, rng, 2 if resize else None), 1) for _ in range(40))
    far = islice((call for call in anywhere if not satisfied(program, call)), 3)
    return list(dict.fromkeys([*(near or edges(program, rng, resize=resize)).breaking, *far]))


@lru_cache(maxsize=4096)
def _decisions_in(size: Size) -> tuple[Size, ...]:
    """Numbers whose sign says which way a min, a max or a division goes."""
    choices = [part.args[0] - part.args[1] for part in size.atoms(Min, Max)]
    rests = [*size.atoms(Mod), *(part.args[0] - part for part in size.atoms(sympy.floor))]
    return tuple(sorted((*choices, *rests), key=str))


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _situations(decisions: list[Size], bindings: Bindings) -> Iterator[tuple[Any, int]]:
    """What is true of a call, each with how much it matters that some call has it."""
    sizes = {name: value for name, value in bindings.items() if name[0] == "s"}
    yield from (((index, _sign(evaluate(decision, bindings))), 9) for index, decision in enumerate(decisions))
    # Torch makes decisions of its own, mostly on which size is the larger, on parity, and on small sizes.
    yield from (((first, second, _sign(sizes[first] - sizes[second])), 2) for first, second in combinations(sizes, 2))
    for name, value in sizes.items():
        yield from (
            ((name, "odd", value % 2), 3),
            ((name, "class", _sign(value - 2) + (value > 5)), 3),
            ((name, value), 1),
        )


def other_sizes(
    program: ProgramData, rng: random.Random, most: int, smallest: int = 2, admits: Callable[[Call], bool] | None = None
) -> list[Call]:
    """Valid calls at other sizes than the example's, each as unlike the earlier ones as can be."""
    example = dict(program.bindings)
    names = [name for name in example if name[0] == "s"]
    if not names:
        return []
    sizes = (size for kind in program.types().values() for size in kind.shape or (kind.expr or 0,))
    decisions = [each for size in sizes if not is_static(size) for each in _decisions_in(size)]
    decisions = [each for each in dict.fromkeys(decisions) if example.keys() >= set(symbols_in(each))]
    candidates: dict[tuple[int, ...], tuple[Call, dict[Any, int]]] = {}
    for index in range(_CANDIDATES):
        call = draw_call(program, rng, smallest=smallest)
        assert call is not None
        # A capture may have fixed some sizes, so half of the calls keep all but one.
        kept = set(names) - {rng.choice(names)} if index % 2 else ()
        bindings = dict(call.bindings) | {name: example[name] for name in kept}
        if satisfied(program, call := Call(tuple(bindings.items()), call.seed)):
            candidates[tuple(bindings[name] for name in names)] = call, dict(_situations(decisions, bindings))
    candidates.pop(tuple(example[name] for name in names), None)
    seen, chosen = dict(_situations(decisions, example)), list[Call]()
    while candidates and len(chosen) < most:
        best = max(candidates, key=lambda key: sum(n for each, n in candidates[key][1].items() if each not in seen))
        call, situations = candidates.pop(best)
        if admits is None or admits(call):
            chosen.append(call)
            seen |= situations
    return chosen
