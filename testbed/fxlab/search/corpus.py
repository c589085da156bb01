"""The programs that are worth varying: those that got furthest into the pass."""

import random
import zlib
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fxgen import Program

_MAX_FEATURES = 5000
_MAX_CORES = 40


def key_of(program: Program) -> int:
    """The same for two programs that differ only in the values of their leaves."""
    leaves = [(leaf.kind, leaf.type, leaf.fill, leaf.layout, leaf.name, leaf.code) for leaf in program.leaves]
    steps = [(step.code, step.scope) for step in program.steps]
    return zlib.crc32(f"{steps}{leaves}{program.outputs}{program.bindings}{program.training}".encode())


@dataclass(eq=False)
class Entry:
    program: Program
    fired: bool
    sites: frozenset[str] = frozenset()  # the operators that the pass rewrote in it
    graph_size: int = 0  # the calls that its capture has, if that is known
    picks: int = 0

    @cached_property
    def size(self) -> int:
        """A dead step counts for more: a pass fires on it readily, and nothing that it does there can show."""
        read, steps = self.program.uses().keys(), self.program.steps
        return sum(3 if step.ids and step.writes is None and read.isdisjoint(step.ids) else 1 for step in steps)

    @cached_property
    def cost(self) -> int:
        """A capture may take one step apart into dozens of calls, and every variation pays for those."""
        return max(self.size, self.graph_size // 2, 2)


@dataclass
class Corpus:
    """A feature is an instruction of the pass that ran, or a set of operators that it rewrote."""

    smallest: dict[Any, Sequence[Entry]] = field(default_factory=dict)  # by feature, the least that has shown it
    hits: Counter[Any] = field(default_factory=Counter)
    recent: deque[Entry] = field(default_factory=lambda: deque(maxlen=24))  # that fired
    cores: deque[Entry] = field(default_factory=lambda: deque(maxlen=_MAX_CORES))  # trimmed
    novel: deque[Entry] = field(default_factory=lambda: deque(maxlen=120))  # the first to fire in some setting
    # Harmless changes after which the pass didn't fire: what was changed, the program, and the changed program.
    unfired: deque[tuple[tuple[Any, ...], Program, Program]] = field(default_factory=lambda: deque(maxlen=8))
    unswept: list[Entry] = field(default_factory=list)

    def parent(self, rng: random.Random) -> Entry:
        if (roll := rng.random()) < 0.3 and self.cores:
            weights = {entry: 1 / (entry.cost**3 * (16 + entry.picks)) for entry in self.cores}
        elif roll < 0.58 and self.novel:
            weights = {entry: 1 / (entry.cost**3 * (2 + entry.picks)) for entry in self.novel}
        elif roll < 0.8 and self.recent:
            weights = {entry: 1 / entry.cost**3 for entry in self.recent}
        else:
            rarest: dict[Entry, int] = {}
            for feature, shown_by in self.smallest.items():
                for entry in shown_by:
                    rarest[entry] = min(rarest.get(entry, self.hits[feature]), self.hits[feature])
            weights = {e: (1 + e.fired) / (hits * (1 + e.picks * e.cost / 24)) for e, hits in rarest.items()}
        (entry,) = rng.choices(list(weights), list(weights.values()))
        entry.picks += 1
        return entry

    def add(self, entries: Sequence[Entry], features: Sequence[Any]) -> None:
        """The entries showed the features between them."""
        cost = _cost(entries)
        costs: dict[int, tuple[int, bool]] = {}  # most features share a few lists of entries
        for feature in features:
            known = self.smallest.get(feature)
            if known is None and len(self.smallest) >= _MAX_FEATURES:
                continue
            self.hits[feature] += 1
            if known is None or cost <= (costs.get(id(known)) or costs.setdefault(id(known), _cost(known))):
                self.smallest[feature] = entries
        self.recent += [entry for entry in entries if entry.fired]

    def note_novel(self, entries: Sequence[Entry]) -> None:
        """Only those that are about as short as the pattern: edits to the rest would mostly miss it."""
        longest = min((core.cost for core in self.cores), default=3) + 1
        self.novel += [entry for entry in entries if entry.cost <= longest]

    def is_bargain(self, entry: Entry) -> bool:
        """Whether it fired for less than the patterns so far, all of which a capture takes apart."""
        dearer = [core.cost > max(entry.cost, core.size + 2) for core in self.cores]
        return entry.fired and bool(dearer) and all(dearer)


def _cost(entries: Sequence[Entry]) -> tuple[int, bool]:
    return sum(entry.cost for entry in entries), not entries[0].fired
