"""What a mutation is: it lists the edits that it can make at a site of a program."""

import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from fxgen.calls.written import CALL, calls_written, can_be_written, written
from fxgen.grow.settings import Settings
from fxgen.mutations.linking import linked
from fxgen.mutations.surgery import can_be_a_leaf, is_free, outgrows
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step

SPELLINGS = ("form", "infix", "spread", "spelling", "by_position")  # choices that seldom change a graph
_TRIES, _TRIES_OF_A_CALL, _MOST_LEAVES = 6, 3, 4


class Edit(NamedTuple):
    subject: tuple[Any, ...]  # what it changes, such as ("add", "alpha")
    value: Any  # to what. In a listing, its `repr`
    change: Callable[[Program], Program]  # it can be pickled, and its result needs a rebuild
    turn: float = 0  # the lower, the sooner it is tried. A listing adds one for each earlier edit of its subject

    @property
    def only_respells(self) -> bool:
        return self.subject[-1] in SPELLINGS

    @property
    def resizes(self) -> bool:
        return any(part in ("out", "sizes") or str(part).startswith("size ") for part in self.subject)

    def applied(self, program: Program, settings: Settings, rng: random.Random) -> Program | None:
        """None if the change can't be made while the steps still feed each other."""
        edited = self.change(program)
        if self.subject[0] == "leaf":
            return on_new_leaves(edited, program, settings, rng)
        # A rule takes over a written call that doesn't run, and that gives the program that there was.
        calls = calls_written(edited)
        new_calls = calls and calls - calls_written(program)
        built = linked(edited, settings, rng, 1 if self.only_respells else _TRIES_OF_A_CALL if new_calls else _TRIES)
        if built is None or (new_calls and not new_calls <= calls_written(built)):
            return None
        return None if self.only_respells and _wiring(built) != _wiring(program) else built


def _wiring(program: Program) -> Any:
    return [(step.results, {*step.operands}, step.writes) for step in program.steps], program.leaves


def on_new_leaves(edited: Program, program: Program, settings: Settings, rng: random.Random) -> Program | None:
    """An operator may take a rank or a dtype that its rule doesn't. None if no changed leaf could stay."""
    if outgrows(edited, program, settings):
        return None
    new = [leaf for leaf in edited.leaves if leaf not in program.leaves]
    for prepare, tries in ((None, _TRIES), (frozen, 1)):
        built = linked(prepare(edited) if prepare else edited, settings, rng, tries, keeps_leaves=True)
        if built and any(leaf in built.leaves for leaf in new):
            return built
    return None


def frozen(program: Program) -> Program:
    """With each call kept as it is, where its rule would draw other arguments or refuse an operand."""
    steps = [s if s.choices.get(CALL) or not can_be_written(s) else written(s, s.operation) for s in program.steps]
    return replace(program, steps=tuple(steps))


class EditSite(NamedTuple):
    """The steps to edit, and what an edit may use."""

    positions: Sequence[int]
    settings: Settings
    numbers: Collection[object] = ()  # that the pass compares with

    def steps(self, program: Program) -> Iterator[tuple[int, Step]]:
        return ((position, program.steps[position]) for position in self.positions)

    def leaves(self, program: Program) -> list[Leaf]:
        """A few that may hold any values. Those that the steps read come first."""
        read = {value for _, step in self.steps(program) for value in step.reads}
        return sorted(filter(is_free, program.leaves), key=lambda leaf: leaf.id not in read)[:_MOST_LEAVES]

    def tensors(self, program: Program) -> Iterator[tuple[int, Step, int | str, int]]:
        """Each step with its operands, by slot, and its "result"s, as far as any other step may use those."""
        fixed = {leaf.id for leaf in program.leaves if not is_free(leaf)}
        types = program.types()
        for position, step in self.steps(program):
            places: list[int | str] = [*range(len(step.operands)), *["result"] * len(step.ids)]
            for place, value in zip(places, (*step.operands, *step.ids)):
                if value in types and value not in fixed and can_be_a_leaf(types[value]):
                    yield position, step, place, value


def is_between(program: Program, place: int | str, value: int) -> bool:
    """Whether it is a result that another step reads. That is what a rewrite removes, moves or changes."""
    return place == "result" and any(value in step.reads for step in program.steps)


class Mutation(Protocol):
    """A module with this function is one."""

    def edits(self, program: Program, site: EditSite) -> Iterable[Edit]:
        """For each subject, the likeliest to matter come first."""


def with_copies(program: Program, position: int) -> Iterable[tuple[int, ...]]:
    """The step alone, and then with its repetitions, so that a repeated subexpression stays one."""
    code = program.steps[position].code
    return dict.fromkeys([(position,), tuple(at for at, step in enumerate(program.steps) if step.code == code)])


def with_alike(program: Program, leaves: Sequence[Leaf], leaf: Leaf, field: str) -> Iterable[tuple[int, ...]]:
    """Operands often have to match. So a leaf goes alone, and the first of `leaves` of a kind with all like it."""
    alike = [
        x.id for x in (*leaves, *program.leaves) if is_free(x) and getattr(x.type, field) == getattr(leaf.type, field)
    ]
    return dict.fromkeys([(leaf.id,), tuple(dict.fromkeys(alike)) if alike[0] == leaf.id else (leaf.id,)])
