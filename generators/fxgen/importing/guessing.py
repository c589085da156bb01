"""Finding inputs on which a graph runs, when nothing says what they are."""

import heapq
import random
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeVar

from torch import fx

from fxgen.grow.builder import Misfit
from fxgen.grow.settings import Settings
from fxgen.importing.outline import Outline, Wildcard, fill_for_use
from fxgen.importing.translation import Stuck, translated
from fxgen.importing.wildcards import options_for, tensors_for
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type

T = TypeVar("T")

_TRIES = 500
_PLAINEST = 4  # so many of a guess's first options count as plain
_MOST_SUSPECTS = 10


class FailedGuess(NamedTuple):
    """How far an attempt got, and the positions of the guesses that may be at fault."""

    progress: int
    suspects: Sequence[int]
    cause: str


def _plainest(
    attempt: Callable[[list[Any]], Any], options: Sequence[Sequence[Any]], guesses: list[Any], result: T
) -> T:
    """Takes back the changes that weren't needed."""
    for at, choices in enumerate(options):
        for value in choices[: min(choices.index(guesses[at]), _PLAINEST)]:
            if not isinstance(other := attempt(plainer := [*guesses[:at], value, *guesses[at + 1 :]]), FailedGuess):
                guesses, result = plainer, other
                break
    return result


def _neighbours(guesses: list[Any], suspects: Sequence[int], options: Sequence[Sequence[Any]]) -> Iterator[list[Any]]:
    """With another value for one suspect, or for all that can have it: operands often have to be alike."""
    for rank in range(max((len(options[at]) for at in suspects), default=0)):
        for value, suspect in ((options[at][rank], at) for at in suspects if rank < len(options[at])):
            for changed in ([suspect], [at for at in suspects if options[at] == options[suspect]]):
                yield [value if at in changed else old for at, old in enumerate(guesses)]


def fitted(
    attempt: Callable[[list[Any]], T | FailedGuess],
    options: Sequence[Sequence[Any]],
    rng: random.Random,
    plain: bool = True,
) -> T:
    """The result of the first attempt that succeeds, with one of its options for each guess.

    An attempt that fails in a new way is followed up with changes to its suspects, and the one that got furthest
    first. With `plain`, it starts from the first of each one's options.
    """
    options = [list({repr(value): value for value in choices}.values()) for choices in options]

    def drawn() -> list[Any]:
        return [rng.choice(choices[:_PLAINEST]) if rng.random() < 0.5 else choices[0] for choices in options]

    leads: list[tuple[int, int, Iterator[list[Any]]]] = [(0, 0, iter([[each[0] for each in options]] * plain))]
    tried, causes, cause = set[str](), set[Any](), ""
    for turn in range(1, _TRIES):
        while (guesses := next((each for each in leads[0][2] if repr(each) not in tried), None)) is None:
            heapq.heappop(leads)
            if not leads:
                guesses, causes = drawn(), set()
                leads.append((0, 0, iter(())))
                break
        tried.add(repr(guesses))
        if not isinstance(result := attempt(guesses), FailedGuess):
            return _plainest(attempt, options, guesses, result) if plain else result
        cause = result.cause if not cause or -result.progress < leads[0][0] else cause
        if not result.suspects:
            break
        if (way := (result.progress, re.sub(r"\d+", "", result.cause))) not in causes:
            causes.add(way)
            heapq.heappush(leads, (-result.progress, turn, _neighbours(guesses, result.suspects, options)))
    raise Misfit(f"no inputs were found on which it runs ({cause})")


def _suspects(node: fx.Node, wildcards: list[fx.Node]) -> list[int]:
    """The wildcards that lead to the node, the nearest first."""
    seen = {node: None}
    for each in (queue := [node]):
        queue += [source for source in each.all_input_nodes if source not in seen]
        seen |= dict.fromkeys(each.all_input_nodes)
    return [wildcards.index(each) for each in seen if each in wildcards][:_MOST_SUSPECTS]


def _as_inputs(guess: Any, node: fx.Node, ids: Iterator[int]) -> Any:
    if isinstance(guess, Type):
        return Leaf(identifier := next(ids), "input", guess, identifier, fill_for_use(node, guess.dtype))
    return [_as_inputs(item, node, ids) for item in guess] if isinstance(guess, list) else guess


def guessed(outline: Outline, settings: Settings, seed: int = 0) -> Program:
    """The program with some values for the outline's wildcards. Seed 0 gives the plainest."""
    wildcards = [node for node, value in outline.held.items() if isinstance(value, Wildcard)]
    order = {node: position for position, node in enumerate(outline.graph.nodes)}
    first_id = max((leaf.id for leaf in outline.leaves), default=-1) + 1

    def attempt(guesses: list[Any]) -> Program | FailedGuess:
        ids = count(first_id)
        values = {node: _as_inputs(guess, node, ids) for node, guess in zip(wildcards, guesses)}
        try:
            return translated(outline, settings, values)
        except Stuck as stuck:
            return FailedGuess(order[stuck.node], _suspects(stuck.node, wildcards), str(stuck))

    tensors = tensors_for(outline)
    options = [outline.held[node].options or options_for(node, tensors) for node in wildcards]
    return fitted(attempt, options, random.Random(seed), plain=not seed)
