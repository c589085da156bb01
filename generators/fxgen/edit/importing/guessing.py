"""Finding inputs on which a graph runs, when nothing says what they are."""

import random
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeVar

from torch import fx

from fxgen.edit.importing.outline import Outline, Wildcard, fill_for_use
from fxgen.edit.importing.translation import Stuck, translated
from fxgen.grow.builder import Misfit
from fxgen.grow.settings import Settings
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type

T = TypeVar("T")

_TRIES = 150
_PLAINEST = 4  # so many of a guess's first options count as plain
_PATIENCE = 40  # tries without progress, after which all is drawn anew
# With all sizes equal, most operators ask only for the right rank. Variation makes the sizes differ afterwards.
_SHAPES = [(4, 4), (4, 4, 4, 4), (4,), (4, 4, 4), (), (1,), (4, 1), (4, 8), (4, 2), (4, 4, 4, 4, 4)]
TENSORS = (
    *(Type(shape, "float32") for shape in _SHAPES[:4] * 2 + _SHAPES[4:]),
    *(Type(shape, dtype) for dtype in ("int64", "bool") for shape in _SHAPES[:3]),
    *(Type(shape, dtype) for dtype in ("int8", "uint8") for shape in _SHAPES[:1]),
)


class Setback(NamedTuple):
    """How far an attempt got, and the positions of the guesses that may be at fault."""

    progress: int
    suspects: Collection[int]
    cause: str


def _plainest(
    attempt: Callable[[list[Any]], Any], options: Sequence[Sequence[Any]], guesses: list[Any], result: T
) -> T:
    """Takes back the changes that weren't needed."""
    for at, choices in enumerate(options):
        for value in choices[: min(choices.index(guesses[at]), _PLAINEST)]:
            if not isinstance(other := attempt(plainer := [*guesses[:at], value, *guesses[at + 1 :]]), Setback):
                guesses, result = plainer, other
                break
    return result


def fitted(
    attempt: Callable[[list[Any]], T | Setback],
    options: Sequence[Sequence[Any]],
    rng: random.Random,
    plain: bool = True,
) -> T:
    """The result of the first attempt that succeeds, with one of its options for each guess.

    It changes a guess that the last attempt stumbled on, and keeps the change unless the next gets less far.
    With `plain`, it starts from the first of each one's options.
    """
    kept = [choices[0] if plain or rng.random() < 0.6 else rng.choice(choices) for choices in options]
    guesses, best, stalled = kept, None, 0
    for _ in range(_TRIES):
        if not isinstance(result := attempt(guesses), Setback):
            return _plainest(attempt, options, guesses, result) if plain else result
        stalled = 0 if best is None or result.progress > best.progress else stalled + 1
        if best is None or result.progress >= best.progress:
            kept, best = guesses, result
        if not best.suspects:
            break
        suspect = rng.choice(list(best.suspects))
        value = rng.choice(options[suspect])
        # Operands often have to be alike.
        changed = rng.choice([[suspect], [suspect], best.suspects, range(len(options))])
        guesses = [value if at in changed and value in options[at] else old for at, old in enumerate(kept)]
        if stalled > _PATIENCE:
            guesses, best = [rng.choice(choices[:_PLAINEST]) for choices in options], None
    raise Misfit(f"no inputs were found on which it runs ({result.cause})")


def _tensors_for(outline: Outline) -> tuple[Type, ...]:
    """Layers and weights say which sizes their inputs are likely to have."""
    sizes = [int(found[1]) for leaf in outline.leaves if (found := re.search(r"[=(](\d+)", leaf.code))]
    sizes += [size for leaf in outline.leaves for size in (leaf.type.shape or ())[1::-1] if type(size) is int]
    shapes = [
        shape
        for n in list(dict.fromkeys(sizes))[:2]
        for shape in [(2, n), (2, n, 8, 8), (2, n, 8), (2, 3, n), (2, n, 32, 32), (2, n, 28, 28), (2, n, 4, 4, 4)]
    ]
    return (*(Type(shape, "float32") for shape in shapes), *TENSORS)


def _suspects(node: fx.Node, wildcards: list[fx.Node]) -> list[int]:
    """The wildcards that lead to the node. Its own arguments count several times."""
    seen, pending = {node}, [node]
    while pending:
        new = set(pending.pop().all_input_nodes) - seen
        seen |= new
        pending += new
    times = {wildcard: 4 if wildcard in node.all_input_nodes else 1 for wildcard in wildcards if wildcard in seen}
    return [at for at, wildcard in enumerate(wildcards) for _ in range(times.get(wildcard, 0))]


def _as_inputs(guess: Any, node: fx.Node, ids: Iterator[int]) -> Any:
    if isinstance(guess, Type):
        return Leaf(identifier := next(ids), "input", guess, identifier, fill_for_use(node, guess.dtype))
    return [_as_inputs(item, node, ids) for item in guess] if isinstance(guess, list) else guess


def guessed(outline: Outline, settings: Settings, seed: int = 0) -> Program:
    """The program with some values for the outline's wildcards. Seed 0 gives the plainest."""
    wildcards = [node for node, value in outline.held.items() if isinstance(value, Wildcard)]
    order = {node: position for position, node in enumerate(outline.graph.nodes)}
    first_id = max((leaf.id for leaf in outline.leaves), default=-1) + 1

    def attempt(guesses: list[Any]) -> Program | Setback:
        ids = count(first_id)
        values = {node: _as_inputs(guess, node, ids) for node, guess in zip(wildcards, guesses)}
        try:
            return translated(outline, settings, values)
        except Stuck as stuck:
            return Setback(order[stuck.node], _suspects(stuck.node, wildcards), str(stuck))

    tensors = _tensors_for(outline)
    options = [outline.held[node].options or tensors for node in wildcards]
    return fitted(attempt, options, random.Random(seed), plain=not seed)
