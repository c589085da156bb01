"""The order in which the edits of several sweeps are tried."""

import heapq
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fxgen import Program
from fxgen.toolkit import Edit, Settings

_MOST_WAITING, _MOST_REMEMBERED = 2500, 20_000


@dataclass
class Sweeps:
    """Every argument gets its first other value before any gets its second."""

    furthest: float = 0  # the greatest head start so far
    waiting: list[tuple[float, int, Edit, Program]] = field(default_factory=list)  # a heap
    queued: Counter[Any] = field(default_factory=Counter)  # on how many programs each edit has been
    count: int = 0  # of programs
    made: int = 0  # edits
    latest: Edit | None = None

    def add(self, program: Program, edits: Iterable[Edit], raises: bool = False, head_start: float = 0) -> None:
        """With a `head_start`, in turns, the program's edits go before those of programs that got less far.

        If the pass `raises` on the program, other sizes come first. Most other edits would only raise again.
        """
        self.count += 1
        self.furthest = max(self.furthest, head_start)
        if len(self.queued) > _MOST_REMEMBERED:
            self.queued.clear()
        for number, edit in enumerate(edits):
            label = edit.subject, edit.value
            if raises:
                turn = edit.turn / 2 - 1 if edit.resizes else edit.turn + 1.5
            else:
                # An edit that has been tried on one form of the pattern says less about the next.
                turn = edit.turn + (-head_start if head_start else self.queued[label] ** 0.75)
                self.queued[label] += 1
            self.waiting.append((turn, self.count << 16 | number, edit, program))
        self.waiting = heapq.nsmallest(_MOST_WAITING, self.waiting)

    @property
    def staleness(self) -> float:
        """How far down their lists the sweeps are."""
        return max(self.waiting[0][0] + self.furthest, 0) if self.waiting else 0

    def next(self, settings: Settings, rng: random.Random) -> Program | None:
        """None if the next edit can't be made."""
        *_, self.latest, program = heapq.heappop(self.waiting)
        edited = self.latest.applied(program, settings, rng)
        self.made += edited is not None
        return edited
