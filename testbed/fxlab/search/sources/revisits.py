"""Programs on which the pass fired, with their graphs as earlier passes would leave them."""

from collections import deque
from dataclasses import dataclass, field

from fxlab.judge.earlier import ways_for
from fxlab.judge.verdict import Verdict
from fxlab.search.source import Candidate, Source, Turn

_EVERY = 15  # one program in so many is tried again, as is each that shows something new


@dataclass
class Revisits(Source):
    repeats, shares_captures, needs_watching = True, False, True
    waiting: deque[Candidate] = field(default_factory=lambda: deque(maxlen=6))

    def share(self, turn: Turn) -> float:
        """Sketches see to them, if the pass fires on those."""
        return bool(self.waiting) and not (turn.ir.hosted or turn.screened.recent)

    def propose(self, turn: Turn) -> Candidate:
        return self.waiting.pop()

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        state, program = turn.state, candidate.program
        is_due = state.is_news or state.count % _EVERY == 0
        if verdict.fired and state.firing and turn.plan.aim.fresh < 0.5 and is_due:
            ways = ways_for(program, turn.plan.subject.forms)
            self.waiting += [Candidate(program, changes={"earlier": way}) for way in ways]
