"""Choosing the next program: fresh ones at first, then mostly variations of those that got furthest into the pass."""

import random
import zlib
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import Any

import hypothesis

from fxgen import Program
from fxgen.generation import Focus, random_program
from fxgen.rendering import classes
from fxgen.strategies import settings_of
from fxgen.variation import vary
from fxlab.engine.outcome import PASSED, Outcome
from fxlab.engine.plan import Plan, rules_named
from fxlab.errors import UsageError

_MAX_FEATURES = 5000
_MAX_SEEN = 20_000


@dataclass(eq=False)
class _Entry:
    program: Program
    fired: bool
    picks: int = 0


def _drawn(strategy: Any, seed: int) -> list[Program]:
    drawn: list[Program] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=50,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(program: Program) -> None:
        drawn.append(program)

    collect()
    if not all(isinstance(program, Program) for program in drawn):
        raise UsageError(f"programs must be a strategy of fxgen.Program; it gave {type(drawn[0]).__name__}")
    return drawn


@dataclass
class Search:
    """Its sequence of programs depends only on its seed and on the outcomes that it is told."""

    seed: str
    count: int = 0
    smallest: dict[Any, _Entry] = field(default_factory=dict)  # for each feature, the smallest program that showed it
    hits: Counter[Any] = field(default_factory=Counter)
    recent: deque[_Entry] = field(default_factory=lambda: deque(maxlen=24))
    rewritten: Counter[str] = field(default_factory=Counter)
    seen: set[int] = field(default_factory=set)
    queue: list[Program] = field(default_factory=list)

    def _focus(self, plan: Plan) -> Focus:
        """The hints, plus the operators that the pass has been seen to remove."""
        if not self.rewritten or plan.subject._builtin:
            return plan.focus
        learned = {name: count**0.5 for name, count in self.rewritten.most_common(12)}
        return replace(plan.focus, ops=plan.focus.ops + rules_named(learned, plan.settings.rules))

    def _parent(self, rng: random.Random) -> _Entry:
        if self.recent and rng.random() < 0.4:
            entries, weights = list(self.recent), [1 / len(entry.program) for entry in self.recent]
        else:
            rarest: dict[_Entry, int] = {}
            for feature, entry in self.smallest.items():
                rarest[entry] = min(rarest.get(entry, self.hits[feature]), self.hits[feature])
            entries = list(rarest)
            weights = [(1 + entry.fired) / (rarest[entry] * (1 + entry.picks / 8)) for entry in entries]
        (entry,) = rng.choices(entries, weights)
        entry.picks += 1
        return entry

    def _candidate(self, plan: Plan, rng: random.Random) -> Program:
        if plan.job.programs is not None and settings_of(plan.job.programs) is None:
            # Variations could break whatever the strategy's own map or filter ensures.
            self.queue = self.queue or _drawn(plan.job.programs, rng.getrandbits(32))
            return self.queue.pop()
        focus = self._focus(plan)
        if plan.first_programs and (not self.recent or rng.random() < 0.5):
            return vary(rng.choice(plan.first_programs), plan.settings, rng, focus)
        # Built-in subjects fire on most programs, so breadth finds more than variation does.
        fresh = 0 if plan.first_programs else 0.8 if plan.subject._builtin else 0.35 if self.recent else 0.6
        if self.smallest and rng.random() >= fresh:
            return vary(self._parent(rng).program, plan.settings, rng, focus)
        return random_program(plan.settings, rng, focus, rng.choice([2, 3, 4, 5]))

    def next(self, plan: Plan) -> Program:
        rng = random.Random(f"{self.seed}/{self.count}")
        self.count += 1
        if len(self.seen) > _MAX_SEEN:
            self.seen.clear()
        for _ in range(20):
            program = plan.prepare(self._candidate(plan, rng))
            key = zlib.crc32(f"{classes(program, 'cpu')}{program.leaves}".encode())
            if key not in self.seen:
                break
        self.seen.add(key)
        return program

    def learn(self, program: Program, outcome: Outcome) -> None:
        # Variations of a failure mostly find it again, and those of a skipped program are mostly skipped.
        if outcome.status != PASSED:
            return
        entry = _Entry(program, outcome.fired)
        features: list[Any] = [*sorted(outcome.coverage), *[outcome.rewritten] * outcome.fired]
        for feature in features:
            known = self.smallest.get(feature)
            if known is None and len(self.smallest) >= _MAX_FEATURES:
                continue
            self.hits[feature] += 1
            if known is None or (len(program), not outcome.fired) <= (len(known.program), not known.fired):
                self.smallest[feature] = entry
        if outcome.fired:
            self.recent.append(entry)
            self.rewritten.update(outcome.rewritten)
