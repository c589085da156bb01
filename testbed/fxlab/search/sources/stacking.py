"""Several of a sweep's changes at once. Many bugs need two unusual arguments, of which each alone does no harm."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from fxgen import Program
from fxgen.toolkit import Edit, Settings, sweep
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.source import Candidate, Source, Turn
from fxlab.search.sources.sweeps import SINGLE_EDITS, interest

_EDITS_A_LISTING = 5  # listing a program's edits costs about as much as trying one
_MOST_KEPT, _LONGEST = 12, 8  # programs for each thing that was changed, and steps in each
_MOST_REMEMBERED = 4000


def _is_an_argument(subject: tuple[Any, ...]) -> bool:
    return len(subject) == 2 and subject[0] not in ("leaf", "twice", "region")


def _weights(subjects: Collection[tuple[Any, ...]]) -> dict[Any, float]:
    """A pattern has few arguments and much else, yet most bugs are in the arguments. So those get half in all."""
    counts = Counter(map(_is_an_argument, subjects))
    return {subject: 1 / counts[_is_an_argument(subject)] for subject in subjects}


@dataclass
class Stacking(Source):
    """Edits the programs that an edit made and that still fired, with edits that tend to keep the pass firing."""

    firing: defaultdict[Any, list[Program]] = field(default_factory=lambda: defaultdict(list))  # by the last change
    tried: Counter[Any] = field(default_factory=Counter)
    fired: Counter[Any] = field(default_factory=Counter)
    waiting: list[tuple[Edit, Program]] = field(default_factory=list)
    single: int = 0  # edits that it has seen a sweep make

    def share(self, turn: Turn) -> float:
        return interest(turn) * 0.4 * self.single / (self.single + SINGLE_EDITS / 2) * bool(self.firing)

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        if candidate.edit:
            self.single += candidate.origin != self.name
            self._learn(candidate.edit, candidate.program, verdict.fired and verdict.status is Status.PASSED)

    def _learn(self, edit: Edit, program: Program, fired: bool) -> None:
        if len(self.tried) > _MOST_REMEMBERED:
            for table in (self.firing, self.tried, self.fired):
                table.clear()
        for key in (edit.subject, (edit.subject, edit.value)):
            self.tried[key] += 1
            self.fired[key] += fired
        if fired and len(program) <= _LONGEST and not edit.only_respells:
            kept = self.firing[edit.subject]
            kept.append(program)
            # The first half stays, so that the programs don't drift ever further from the pattern.
            if len(kept) > _MOST_KEPT:
                del kept[_MOST_KEPT // 2]

    def _odds(self, key: Any) -> float:
        return (self.fired[key] + 0.3) / (self.tried[key] + 1)

    def _refill(self, settings: Settings, rng: random.Random) -> None:
        (changed,) = rng.choices(list(self.firing), list(_weights(self.firing).values()))
        program = rng.choice(self.firing[changed])
        edits = [edit for edit in sweep(program, settings) if not edit.only_respells]
        values = Counter(edit.subject for edit in edits)
        shares = _weights(values)
        weights = [
            shares[subject] * self._odds(subject) ** 0.5 * self._odds((subject, value)) / values[subject] ** 0.5
            for subject, value, *_ in edits
        ]
        self.waiting = [(edit, program) for edit in rng.choices(edits, weights, k=_EDITS_A_LISTING)] if edits else []

    def propose(self, turn: Turn) -> Candidate | None:
        if self.firing and not self.waiting:
            self._refill(turn.settings, turn.rng)
        if not self.waiting:
            return None
        edit, program = self.waiting.pop()
        if (edited := edit.applied(program, turn.settings, turn.rng)) is None:
            self._learn(edit, program, fired=False)
        return None if edited is None else Candidate(edited, program, edit)
