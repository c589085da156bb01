"""Takes from a program, step by step, what the pass doesn't need to fire. Later edits then land on the pattern."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from fxgen.toolkit import without_step
from fxlab.judge.verdict import Verdict
from fxlab.search.corpus import Entry
from fxlab.search.source import Candidate, Source, Turn


@dataclass
class _Task:
    entry: Entry
    features: frozenset[Any]  # what it was the first to show, and must keep
    tries: int  # two are left for each step


@dataclass
class Trimming(Source):
    shares_captures, needs_watching = False, True
    tasks: deque[_Task] = field(default_factory=deque)
    fired_with: set[Any] = field(default_factory=set)

    def share(self, turn: Turn) -> float:
        return bool(self.tasks) and turn.ir.is_cheap

    def propose(self, turn: Turn) -> Candidate | None:
        settings, corpus = turn.settings, turn.state.corpus
        while self.tasks:
            task = self.tasks[0]
            program = task.entry.program
            task.tries = min(task.tries, 2 * len(program)) - 1
            if task.tries < 0 or len(program) <= settings.min_ops:
                corpus.cores.append(self.tasks.popleft().entry)
                corpus.unswept.append(task.entry)
                continue
            shorter = without_step(program, task.tries // 2, not task.tries % 2, settings, turn.rng)
            if Entry(shorter, False, frozenset()).size < task.entry.size and any(shorter.input_leaves()):
                return Candidate(shorter, program)
        return None

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        # It pays only where most programs are variations.
        if not (turn.state.firing and turn.ir.is_cheap and turn.plan.aim.fresh < 0.5):
            return
        entry, path = turn.state.firing[0], frozenset[Any](verdict.coverage or verdict.rewritten)
        task = self.tasks[0] if self.tasks else None
        if task and (entry.cost, entry.size) < (task.entry.cost, task.entry.size) and task.features <= path:
            task.entry, task.tries = entry, task.tries // 2 * 2
        elif new := path - self.fired_with:
            # The first path holds all that any graph makes the pass do, so that program has only to fire.
            self.tasks.append(_Task(entry, new if self.fired_with else frozenset(), 2 * len(entry.program)))
        elif not self.tasks and turn.state.corpus.is_bargain(entry):
            self.tasks.append(_Task(entry, frozenset(), 2 * len(entry.program)))
        self.fired_with |= path
