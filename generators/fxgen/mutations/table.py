"""The mutations, and their edits as lists."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from fxgen.grow.settings import Settings
from fxgen.mutations import (
    arguments,
    choices,
    coincidences,
    leaves,
    modules,
    operands,
    operators,
    removal,
    respelling,
    sharing,
    sizes,
    splice,
    structure,
    symbols,
    writes,
)
from fxgen.mutations.edit import Edit, Mutation, Site
from fxgen.program.program import Program

_MOST_STEPS, _MOST_TURNS = 6, 24


class MutationRow(NamedTuple):
    mutation: Mutation
    weight: float  # in variations
    keeps_steps: bool  # and their positions, so that several of its edits can be made at once
    delay: int | None = 0  # in a sweep, by how many turns. None leaves it out


# Edits that are made at once go in this order, in which a later one overrides a call that an earlier one wrote out.
MUTATIONS = (
    MutationRow(respelling, 0.7, True),
    MutationRow(arguments, 5, True),
    MutationRow(coincidences, 3, True),
    MutationRow(symbols, 0.7, True, None),
    MutationRow(choices, 11, True),
    MutationRow(operators, 3, True),
    MutationRow(operands, 11, False),
    MutationRow(writes, 8, False),
    MutationRow(structure, 5, False),
    MutationRow(sharing, 3, False),
    MutationRow(sizes, 10, True),
    MutationRow(leaves, 11, True),
    MutationRow(modules, 5, True, 1),
    MutationRow(splice, 10, False, 3),
    MutationRow(removal, 4, False, None),
)


def listed(mutation: Mutation, program: Program, site: Site, delay: int = 0) -> list[Edit]:
    """Its edits with their turns. Two steps of one operator take their turns side by side."""
    turns: Counter[Any] = Counter()
    edits = []
    for edit in mutation.edits(program, site):
        turns[label := (edit.subject, value := repr(edit.value))] += 1
        turns[line := (edit.subject, turns[label])] += 1
        edits.append(Edit(edit.subject, value, edit.change, turns[line] - 1 + delay + 3 * edit.only_respells))
    return edits


def sweep(program: Program, settings: Settings, sites: Collection[str] = ()) -> list[Edit]:
    """Every single change to a pattern. In a long program, the edits are to the steps of the rules in `sites`."""
    by_interest = sorted(range(len(program)), key=lambda at: program.steps[at].operator not in sites)
    site = Site(sorted(by_interest[:_MOST_STEPS]), settings)
    lists = (listed(row.mutation, program, site, row.delay) for row in MUTATIONS if row.delay is not None)
    return [edit for edits in lists for edit in edits if edit.turn < _MOST_TURNS]


def sweep_of_sizes(program: Program, numbers: Collection[object] = ()) -> list[Edit]:
    """`numbers` are worth trying as the example's size, as the program's own literals are."""
    return listed(symbols, program, Site(range(len(program)), Settings({}), numbers))
