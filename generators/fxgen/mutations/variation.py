"""A program after a few edits that are drawn at random."""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from fxgen.grow import idioms
from fxgen.grow.builder import ANY_OPERAND, Value
from fxgen.grow.chooser import NO_FOCUS, Focus, RulePicker
from fxgen.grow.dice import weighted
from fxgen.grow.settings import Settings
from fxgen.mutations import splice, symbols
from fxgen.mutations.edit import EditSite, Mutation
from fxgen.mutations.rebuilding import Rebuilder
from fxgen.mutations.surgery import Drawn, outgrows
from fxgen.mutations.table import MUTATIONS, listed
from fxgen.program.program import Program

# How many edits keep the steps, and how many change what surrounds them.
_MIXES = ((1, 0), (2, 0), (2, 0), (3, 0), (4, 0), (0, 1), (0, 1), (1, 1), (2, 1), (0, 2), (1, 2))
_ODDS = [list(accumulate(row.weight * (row.keeps_steps == keeps) for row in MUTATIONS)) for keeps in (False, True)]
_MOST_LISTINGS = 400

Change = Callable[[Program], Program]
_listings: dict[tuple[int, ...], Any] = {}  # by identities, which stay unique since it holds the objects too


class _Sampler(NamedTuple):
    settings: Settings
    rng: random.Random
    focus: Focus

    def position(self, program: Program) -> int:
        sites = self.focus.sites or self.focus.main_ops
        weights = accumulate(6 if step.op in sites or step.operator in sites else 1 for step in program.steps)
        return weighted(self.rng, range(len(program)), list(weights))

    def changes(self, mutations: Iterable[Mutation], program: Program) -> Iterator[Change]:
        """An edit of each that has any at the step that is drawn. The earlier its turn, the likelier it is."""
        if len(_listings) > _MOST_LISTINGS:
            _listings.clear()
        for mutation in mutations:
            position = self.position(program)
            if (key := (id(mutation), id(program), id(self.settings), position)) not in _listings:
                edits = listed(mutation, program, EditSite([position], self.settings))
                odds = list(accumulate((1 + max(edit.turn, 0)) ** -0.5 for edit in edits))
                _listings[key] = edits, odds, program, self.settings
            if _listings[key][0]:
                yield weighted(self.rng, *_listings[key][:2]).change

    def changed(self, changes: Iterable[Change], program: Program) -> Program:
        """The program as it was, if the changes would cost it a step or its last input, or make it too large."""
        edited = program
        for change in changes:
            edited = change(edited)
        if outgrows(edited, program, self.settings):
            return program
        built = Rebuilder(edited, self.settings, self.rng).rebuilt(focus=self.focus)
        least = max(self.settings.min_ops, sum(not isinstance(step, Drawn) for step in edited.steps))
        return built if len(built) >= least and any(built.input_leaves()) else program

    def mutations(self, keep_steps: bool, count: int) -> list[Mutation]:
        odds = _ODDS[keep_steps]
        return [
            MUTATIONS[at].mutation for at in sorted([weighted(self.rng, range(len(odds)), odds) for _ in range(count)])
        ]

    def varied(self, program: Program, keeping: int, others: int) -> Program:
        """An edit that moves steps must be the last before a rebuild."""
        if self.rng.random() < self.focus.swaps:
            return self.changed([partial(splice.swapped, self.position(program))], program)
        mutations = self.mutations(True, keeping) + self.mutations(False, min(others, 1))
        program = self.changed(self.changes(mutations, program), program)
        return self.varied(program, 0, others - 1) if others > 1 else program


def variations(program: Program, settings: Settings, rng: random.Random, focus: Focus, count: int) -> Iterator[Program]:
    """The program after a few edits: `count` ways if those keep its steps, else one."""
    keeping, others = rng.choice(_MIXES)
    for _ in range(1 if others else count):
        yield _Sampler(settings, rng, focus).varied(program, keeping, others) if program.steps else program


def vary(program: Program, settings: Settings, rng: random.Random, focus: Focus = NO_FOCUS) -> Program:
    return next(variations(program, settings, rng, focus, 1))


def _derived_sizes(g: RulePicker, leaf: Value) -> list[Value]:
    """Such as `2 * n` or `n - 1`."""
    return g.builder.apply(g.rng.choice(["cat", "cat", "slice", "pad", "repeat"]), leaf, leaf, others=1)


def _masked_rows(g: RulePicker, leaf: Value) -> list[Value]:
    return g.builder.apply("masked_select", leaf, way="rows")


def made_dynamic(program: Program, settings: Settings, rng: random.Random, focus: Focus = NO_FOCUS) -> Program:
    """The program with symbolic sizes, a size that depends on data, or a check."""
    if not program.steps:
        return program
    sampler = _Sampler(settings, rng, focus)
    site = EditSite([sampler.position(program)], settings)
    leaf = rng.choice([leaf.id for leaf in site.leaves(program)[:2]] or [ANY_OPERAND])
    if not settings.data_dependent or rng.random() < 0.6:
        changes = list(sampler.changes([symbols] * rng.choice([1, 1, 2]), program))
        changes += [partial(splice.through, _derived_sizes, 0, leaf)] * (rng.random() < 0.4)
    elif rng.random() < 0.5:
        changes = [partial(splice.through, _masked_rows, 0, leaf)]
    else:
        changes = [partial(splice.beside, idioms.checks, site.positions[0])]
    return sampler.changed(changes, program)
