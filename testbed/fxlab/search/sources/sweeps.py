"""Every single change to a program: to one that fired, to one that nearly did, and to the sizes of a sketch."""

import heapq
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fxgen import Program
from fxgen.toolkit import Edit, sweep, sweep_of_sizes, with_telling_sizes
from fxlab.irs.ir import is_symbolic
from fxlab.judge.verdict import Status, Verdict
from fxlab.judge.wants import OPERATOR
from fxlab.oracles.mismatch import Severity
from fxlab.search.corpus import Entry, key_of
from fxlab.search.source import Candidate, Source, Turn

SINGLE_EDITS = 250  # after so many, the share of single edits has halved, and that of stacked ones is half grown
_MOST_WAITING, _MOST_REMEMBERED = 2500, 20_000
_IDLE_STEPS = 2  # a near miss is swept only if it has no more steps than this that the pass didn't match


def interest(turn: Turn) -> float:
    """A pass with no pattern of its own needs other operators more than other arguments."""
    return 0 if turn.screened.recent else 0.4 if turn.plan.aim.structural else 1


@dataclass
class _Sweep(Source):
    """Every argument gets its first other value before any gets its second."""

    furthest: float = 0  # the greatest head start so far
    waiting: list[tuple[float, int, Edit, Program]] = field(default_factory=list)  # a heap
    queued: Counter[Any] = field(default_factory=Counter)  # on how many programs each edit has been
    count: int = 0  # of programs
    made: int = 0  # edits

    def add(
        self, program: Program, edits: Iterable[Edit], raises: bool = False, head_start: float = 0, delay: float = 0
    ) -> None:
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
            self.waiting.append((turn + delay, self.count << 16 | number, edit, program))
        self.waiting = heapq.nsmallest(_MOST_WAITING, self.waiting)

    def fading(self, most: float, half_life: int = SINGLE_EDITS) -> float:
        """A share that falls as the edits are used up."""
        if not self.waiting:
            return 0
        return most / (1 + max(self.waiting[0][0] + self.furthest, 0) / 8 + self.made / half_life)

    def propose(self, turn: Turn) -> Candidate | None:
        if not self.waiting:
            return None
        *_, edit, program = heapq.heappop(self.waiting)
        if (edited := edit.applied(program, turn.settings, turn.rng)) is None:
            return None
        self.made += 1
        return self.candidate(edited, program, edit)

    def candidate(self, edited: Program, parent: Program, edit: Edit) -> Candidate:
        return Candidate(edited, parent)


@dataclass
class PatternSweep(_Sweep):
    roomier: list[Entry] = field(default_factory=list)  # swept programs on other sizes, to sweep too if they fire
    trying: Entry | None = None  # the one of those that is in the latest program

    def _sweep(self, turn: Turn, entry: Entry) -> None:
        delay = max(entry.cost - entry.size - 2, 0) / 2
        self.add(entry.program, sweep(entry.program, turn.settings, entry.sites), delay=delay)

    def share(self, turn: Turn) -> float:
        while turn.state.corpus.unswept:
            if (entry := turn.state.corpus.unswept.pop(0)).program.steps:
                self._sweep(turn, entry)
                if roomier := with_telling_sizes(entry.program, turn.settings, random.Random(0)):
                    self.roomier.append(Entry(roomier, True, entry.sites, entry.graph_size))
        share = interest(turn) * self.fading(0.75 - turn.plan.aim.fresh / 2)
        return 1 if self.roomier and share else share

    def propose(self, turn: Turn) -> Candidate | None:
        self.trying = self.roomier.pop() if self.roomier else None
        return Candidate(self.trying.program) if self.trying else super().propose(turn)

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        state, trying, self.trying = turn.state, self.trying, None
        if trying and verdict.fired:
            self._sweep(turn, trying)
        # Where programs are cheap, they are trimmed first.
        if state.firing and not turn.ir.is_cheap and (state.is_news or not self.count) and turn.plan.aim.fresh < 0.5:
            state.corpus.unswept.append(min(state.firing, key=lambda entry: entry.size))

    def candidate(self, edited: Program, parent: Program, edit: Edit) -> Candidate:
        return Candidate(edited, parent, edit, edit.only_respells)

    def observe_failure(self, turn: Turn, shrunk: Program, severity: Severity, is_excused: bool) -> None:
        """Where a rewrite raises on one size, it is often silently wrong on another."""
        is_for_sketches = turn.state.has_sketches and not is_symbolic(shrunk)
        if severity > Severity.SILENT and not is_excused and shrunk.steps and turn.ir.screens == is_for_sketches:
            self.add(shrunk, sweep(shrunk, turn.settings, frozenset()), raises=True)


class NearMissSweep(_Sweep):
    needs_watching = True

    def share(self, turn: Turn) -> float:
        return 0 if turn.screened.recent or not turn.is_watched else self.fading(0.12 if turn.has_fired else 0.6)

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        """The pass matched its operators, and may have stopped at something that no comparison shows."""
        if verdict.fired or not turn.state.is_news or verdict.status not in (Status.PASSED, Status.SKIPPED):
            return
        matched = {want.node for want in verdict.wants if want.subject == OPERATOR and want.held}
        if matched and 0 < len(program := candidate.program) <= len(matched) + _IDLE_STEPS:
            # Of two that matched as much, the later has reached more of the pass.
            head_start = 2 * len(matched) + self.count / 2
            self.add(program, sweep(program, turn.settings, frozenset(turn.state.wanted)), head_start=head_start)


@dataclass
class SizeSweep(_Sweep):
    """Makes one size symbolic at a time, in each pattern on whose sketch the pass fired."""

    done: set[int] = field(default_factory=set)

    def share(self, turn: Turn) -> float:
        if not turn.settings.symbolic:
            return 0
        for entry in (turn.state.corpus if turn.ir.screens else turn.screened).cores:
            if (key := key_of(entry.program)) not in self.done:
                self.done.add(key)
                self.add(entry.program, sweep_of_sizes(entry.program, turn.plan.aim.focus.scalars))
        # The sizes of the first part hold for all.
        return self.fading(0.5, half_life=20) if turn.has_fired and not turn.parts else 0

    def candidate(self, edited: Program, parent: Program, edit: Edit) -> Candidate:
        return Candidate(edited, parent, is_harmless=True)
