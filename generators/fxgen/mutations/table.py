"""The mutations, and their edits as lists."""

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
from fxgen.mutations.edit import SPELLINGS, Edit, EditSite, Mutation
from fxgen.program.program import Program

_MOST_STEPS, _MOST_VALUES = 6, 32


class MutationRow(NamedTuple):
    mutation: Mutation
    weight: float  # in variations
    keeps_steps: bool  # and their positions, so that several of its edits can be made at once
    delay: float | None = 0  # in a sweep, by how many turns. None leaves it out
    pace: float = 1  # turns between two edits of one subject


# Edits that are made at once go in this order, in which a later one overrides a call that an earlier one wrote out.
# A slow IR gets through less than one turn in its first seconds, so the delays go by where real bugs are.
MUTATIONS = (
    MutationRow(respelling, 0.7, True),
    MutationRow(arguments, 5, True, 0, 0.25),
    MutationRow(coincidences, 3, True, 0.5),
    MutationRow(symbols, 0.7, True, None),
    MutationRow(choices, 11, True, 0, 0.4),
    MutationRow(operators, 3, True, 0.3),
    MutationRow(operands, 11, False),
    MutationRow(writes, 8, False, 0.4),
    MutationRow(structure, 5, False, 0.6),
    MutationRow(sharing, 3, False, 0.1),
    MutationRow(sizes, 10, True, 0.2, 0.7),
    MutationRow(leaves, 11, True, 0.2, 0.5),
    MutationRow(modules, 5, True, 1),
    MutationRow(splice, 10, False, 0.6),
    MutationRow(removal, 4, False, None),
)


def listed(mutation: Mutation, program: Program, site: EditSite, delay: float = 0, pace: float = 1) -> list[Edit]:
    """Its edits with their turns. Two steps of one operator take their turns side by side."""
    counts: dict[Any, int] = {}
    edits = []
    for subject, value, change, turn in mutation.edits(program, site):
        counts[subject, text] = line = counts.get((subject, text := repr(value)), 0) + 1
        counts[subject, line] = earlier = counts.get((subject, line), -1) + 1
        if earlier < _MOST_VALUES:
            edits.append(Edit(subject, text, change, delay + turn + earlier * pace + 3 * (subject[-1] in SPELLINGS)))
    return edits


def sweep(program: Program, settings: Settings, sites: Collection[str] = ()) -> list[Edit]:
    """Every single change to a pattern. In a long program, the edits are to the steps of the rules in `sites`."""
    by_interest = sorted(range(len(program)), key=lambda at: program.steps[at].operator not in sites)
    site = EditSite(sorted(by_interest[:_MOST_STEPS]), settings)
    return [
        edit
        for row in MUTATIONS
        if row.delay is not None
        for edit in listed(row.mutation, program, site, row.delay, row.pace)
    ]


def sweep_of_sizes(program: Program, numbers: Collection[object] = ()) -> list[Edit]:
    """`numbers` are worth trying as the example's size, as the program's own literals are."""
    return listed(symbols, program, EditSite(range(len(program)), Settings({}), numbers))
