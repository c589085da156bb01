"""Programs that are known to matter to a subject. The search judges them first, and then varies them."""

import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import filterfalse
from typing import Any, TypeVar

from fxgen import Program
from fxgen.toolkit import Settings, is_large, make_settings, narrowed, settings_of, small_parts_of, spliced, suited_to
from fxlab.search.around import Around
from fxlab.search.declared import declared_examples
from fxlab.search.options import CheckOptions
from fxlab.search.seeds import seeds_of
from fxlab.subjects.subject import Subject

T = TypeVar("T")

_FEWEST_SPLICES = 3


class Lazily(Sequence[T]):
    """Each item is made when it is first asked for."""

    def __init__(self, makers: Sequence[Callable[[], T]]) -> None:
        self._makers = [cache(maker) for maker in makers]

    @staticmethod
    def of(items: Sequence[T]) -> "Lazily[T]":
        return Lazily([partial(items.__getitem__, index) for index in range(len(items))])

    def __add__(self, other: "Lazily[T]") -> "Lazily[T]":
        return Lazily([*self._makers, *other._makers])

    def __len__(self) -> int:
        return len(self._makers)

    def __getitem__(self, index: Any) -> Any:
        return Lazily(self._makers[index]) if isinstance(index, slice) else self._makers[index]()

    def mapped(self, change: Callable[[T], Any]) -> "Lazily[Any]":
        return Lazily([lambda maker=maker: change(maker()) for maker in self._makers])  # type: ignore[misc]


def _is_open(subject: Subject, options: CheckOptions) -> bool:
    """Whether the user leaves room for programs that fxlab comes by itself, which may have any operator."""
    if options.programs is None:
        return subject.takes_graphs
    given = settings_of(options.programs)
    return subject.takes_graphs and given is not None and given.rules.keys() >= make_settings().rules.keys()


def _admits(subject: Subject, options: CheckOptions, settings: Settings, program: Program) -> bool:
    """A host's default dtypes don't count here: the pass's own tests and patterns say what it takes."""
    given = settings_of(options.programs) if options.programs is not None else None
    dtypes = subject.contract.dtypes or (given.dtypes if given else Settings.dtypes)
    free = [leaf for leaf in program.leaves if leaf.fill == "normal" and leaf.kind != "layer"]
    writes = any(step.writes is not None for step in program.steps)
    return all(leaf.type.dtype in (*dtypes, "bool") for leaf in free) and (settings.mutation or not writes)


def _splice(examples: Sequence[Program], number: int, settings: Settings, seed: int) -> Program:
    rng = random.Random(f"{seed}/{number}")
    return spliced(examples[number % len(examples)], rng.choice(examples), settings, rng)


def examples_for(
    subject: Subject, options: CheckOptions, settings: Settings, around: Sequence[Around]
) -> tuple[Lazily[Program], list[Program], Settings]:
    """The user's examples, the pass's seeds, its declared patterns, and then each spliced into a larger program.

    They come with the first two kinds before any narrowing, and with settings that have the rules for varying them.
    """
    programs = [each.start for each in around if each.start is not None]
    own = [each.program for each in around if each.program is not None]
    makers: list[Callable[[], Program]] = []
    if is_open := _is_open(subject, options):
        admits = partial(_admits, subject, options, settings)
        seeds = list(filter(admits, (seed.program for seed in seeds_of(subject))))
        programs, own = programs + seeds, own + seeds
        makers, settings = declared_examples(subject, settings, options.seed, admits)
    pairs = {exact.source(): (program, exact) for program, exact in zip(programs, own)}.values()
    programs, own = [program for program, _ in pairs], [exact for _, exact in pairs]
    # A large one is varied in parts, which aren't graphs that the user gave.
    parts = [part for program in filter(is_large, programs) for part in small_parts_of(program, settings)]
    programs, own = [*filterfalse(is_large, programs), *parts], [*filterfalse(is_large, own)]
    settings = suited_to(settings, programs)
    whole = (Lazily.of(programs) + Lazily(makers)).mapped(lambda program: narrowed(program, settings))
    count = max(len(whole), _FEWEST_SPLICES) if whole and is_open else 0
    splices = Lazily([partial(_splice, whole, number, settings, options.seed) for number in range(count)])
    return whole + splices, own, settings
