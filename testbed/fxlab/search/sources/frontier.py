"""Programs that may meet a comparison at which the pass has given up."""

from dataclasses import dataclass, field

from fxlab.judge.verdict import Verdict
from fxlab.judge.wants import stem
from fxlab.search.aim import rules_named
from fxlab.search.frontier import Frontier
from fxlab.search.source import Candidate, Source, Turn


@dataclass
class Following(Source):
    needs_watching = True
    frontier: Frontier = field(default_factory=Frontier)

    def share(self, turn: Turn) -> float:
        if turn.screened.recent or turn.rng.random() > turn.worth_of_watching * (0.35 if turn.has_fired else 0.8):
            return 0
        urgency = self.frontier.urgency  # which is slow to work out
        return urgency / (urgency + 0.3)

    def propose(self, turn: Turn) -> Candidate | None:
        program = self.frontier.next(turn.plan, turn.settings, turn.rng) if self.frontier.goals else None
        return None if program is None else Candidate(program)

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        frontier, state, known = self.frontier, turn.state, len(self.frontier.named)
        if all(part.origin != self.name for part in candidate.parts or [candidate]):
            frontier.pursued = None
        state.is_news |= frontier.learn(turn.plan, candidate.program, verdict, was_swept=candidate.edit is not None)
        if len(frontier.named) > known:
            named = {stem(operator): weight for operator, weight in frontier.named.items()}
            state.wanted = rules_named(named, turn.plan.settings.rules)
        if not turn.has_fired:
            state.progress = frontier.progress, frontier.how_far(turn.plan)
