"""A user's strategy that has been mapped or filtered. A variation could break what that ensures."""

from dataclasses import dataclass, field
from typing import Any

import hypothesis

from fxgen import Program
from fxlab.errors import UsageError
from fxlab.search.source import Candidate, Source, Turn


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
class Strategy(Source):
    repeats, shares_captures = True, False
    queue: list[Program] = field(default_factory=list)

    def share(self, turn: Turn) -> float:
        return not turn.plan.steered

    def propose(self, turn: Turn) -> Candidate:
        self.queue = self.queue or _drawn(turn.plan.options.programs, turn.rng.getrandbits(32))
        return Candidate(self.queue.pop())
