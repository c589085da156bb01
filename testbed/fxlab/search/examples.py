"""Programs that are known to matter to a subject. The search judges them first, and then varies them."""

import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import fx
from torch.export import ExportedProgram

from fxgen import Program
from fxgen.edit.importing import import_module, import_outline, outline_of, suited_to
from fxgen.edit.importing.splicing import spliced
from fxgen.grow.builder import Misfit
from fxgen.grow.narrowing import narrowed
from fxgen.grow.settings import Settings
from fxgen.strategies import make_settings, settings_of
from fxlab.errors import UsageError
from fxlab.search.declared import declared_examples
from fxlab.search.options import CheckOptions
from fxlab.search.seeds import seeds_of
from fxlab.subjects.loading import load_object
from fxlab.subjects.subject import Subject

T = TypeVar("T")

_FEWEST_SPLICES = 3
_FORMS = "around takes (module, args), a GraphModule, an ExportedProgram, a list of those, or a function that gives one"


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


def _is_example(given: Any) -> bool:
    return isinstance(given, Program | fx.GraphModule | ExportedProgram) or _is_pair(given)


def _is_pair(given: Any) -> bool:
    is_two = isinstance(given, tuple | list) and len(given) == 2
    return is_two and isinstance(given[0], torch.nn.Module) and not _is_example(given[1])


def _listed(given: Any) -> list[Any]:
    given = load_object(given) if isinstance(given, str) else given
    given = given() if callable(given) and not isinstance(given, torch.nn.Module | ExportedProgram) else given
    if _is_example(given):
        return [given]
    if isinstance(given, tuple | list) and given:
        return [example for item in given for example in _listed(item)]
    raise UsageError(f"{_FORMS}; got {'an empty ' * isinstance(given, tuple | list)}{type(given).__name__}")


def _imported(given: Any, settings: Settings) -> Program:
    if isinstance(given, Program):
        return given
    if not _is_pair(given):
        return import_outline(outline_of(given), settings)
    module, args = given
    return import_module(module, tuple(args) if isinstance(args, tuple | list) else (args,), settings)[0]


def _around(given: Any, settings: Settings) -> list[Program]:
    examples, programs = _listed(given), []
    for number, example in enumerate(examples, 1):
        try:
            programs.append(_imported(example, settings))
        except (ValueError, Misfit) as error:
            raise UsageError(f"around{f', example {number}' * (len(examples) > 1)}: {error}") from error
    return programs


def _is_open(subject: Subject, options: CheckOptions) -> bool:
    """Whether the user leaves room for programs that fxlab comes by itself, which may have any operator."""
    if options.programs is None:
        return subject.takes_graphs
    given = settings_of(options.programs)
    return subject.takes_graphs and given is not None and given.rules.keys() >= make_settings().rules.keys()


def _admits(subject: Subject, options: CheckOptions, settings: Settings, program: Program) -> bool:
    """A host's default dtypes don't count here: the pass's own tests and patterns say what it takes."""
    given = settings_of(options.programs) if options.programs is not None else None
    dtypes = subject.contract.domain.dtypes or (given.dtypes if given else Settings.dtypes)
    free = [leaf for leaf in program.leaves if leaf.fill == "normal" and leaf.kind != "layer"]
    writes = any(step.writes is not None for step in program.steps)
    return all(leaf.type.dtype in (*dtypes, "bool") for leaf in free) and (settings.mutation or not writes)


def _splice(examples: Sequence[Program], number: int, settings: Settings, seed: int) -> Program:
    rng = random.Random(f"{seed}/{number}")
    return spliced(examples[number % len(examples)], rng.choice(examples), settings, rng)


def examples_for(subject: Subject, options: CheckOptions, settings: Settings) -> tuple[Lazily[Program], Settings]:
    """The user's examples, the pass's seeds, its declared patterns, and then each spliced into a larger program.

    The settings come back with the rules that varying the examples needs.
    """
    programs = [] if options.around is None else _around(options.around, settings)
    makers: list[Callable[[], Program]] = []
    if is_open := _is_open(subject, options):
        admits = partial(_admits, subject, options, settings)
        programs += filter(admits, (seed.program for seed in seeds_of(subject)))
        makers, settings = declared_examples(subject, settings, options.seed, admits)
    programs = list({program.source(): program for program in programs}.values())
    settings = suited_to(settings, programs)
    whole = (Lazily.of(programs) + Lazily(makers)).mapped(lambda program: narrowed(program, settings))
    count = max(len(whole), _FEWEST_SPLICES) if whole and is_open else 0
    return whole + Lazily(
        [partial(_splice, whole, number, settings, options.seed) for number in range(count)]
    ), settings
