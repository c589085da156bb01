"""Decides which source the next program comes from."""

from dataclasses import dataclass, field, replace
from pkgutil import resolve_name

from fxgen.toolkit import Dice, side_by_side
from fxlab.irs.ir import IR
from fxlab.judge.verdict import Verdict
from fxlab.search import sources
from fxlab.search.corpus import Corpus
from fxlab.search.plan import Plan
from fxlab.search.source import Candidate, Source, Turn
from fxlab.search.state import SearchState

# How many programs may share a capture. Some go alone, for passes that give up on a whole graph at one operator.
_PARTS, _PARTS_ON_A_SLOW_IR = (1, 1, 2), (1, 2, 3)


def sources_of(plan: Plan) -> list[Source]:
    rows = [row for row in sources.SOURCES.items() if row[0] not in plan.options.without]
    return [resolve_name(f"{sources.__name__}.{reference}")(name) for name, reference in rows]


@dataclass
class Scheduler:
    """Its sequence of programs depends only on its seed and on the verdicts that it is told."""

    seed: str
    sources: list[Source]
    state: SearchState = field(default_factory=SearchState)

    def turn(self, plan: Plan, ir: IR, screened: Corpus | None = None) -> Turn:
        return Turn(plan, ir, self.state, screened or Corpus(), Dice(f"{self.seed}/{self.state.count}"))

    def _part(self, turn: Turn) -> tuple[Source, Candidate] | None:
        """A repeat is the last resort, and not worth a sketch."""
        last = None
        for source in self.sources:
            if (turn.parts and not source.shares_captures) or not (share := source.share(turn)):
                continue
            for _ in range(source.tries if turn.rng.random() < share else 0):
                candidate = source.propose(turn)
                if candidate and (source.repeats or len(candidate.program) >= turn.settings.min_ops):
                    last = source, replace(candidate, origin=source.name)
                    turn.is_watched |= source.needs_watching
                    if source.repeats or self.state.is_new(candidate.program) or candidate.is_harmless:
                        return last
        return None if turn.ir.screens else last

    def next(self, turn: Turn) -> Candidate | None:
        self.state.count += 1
        plan, ir, parts = turn.plan, turn.ir, turn.parts
        usual = _PARTS_ON_A_SLOW_IR if ir.is_slow else _PARTS
        wanted = 1 if ir.is_cheap else plan.subject.programs_a_capture or turn.rng.choice(usual)
        while len(parts) < wanted and (chosen := self._part(turn)):
            source, candidate = chosen
            if not source.shares_captures:
                return candidate
            parts.append(candidate)
        if len(parts) <= 1:
            return next(iter(parts), None)
        program = side_by_side([part.program for part in parts], plan.settings, turn.rng)
        return replace(parts[-1], program=program, parts=tuple(parts), is_harmless=False)

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        parts = [part.program for part in candidate.parts or [candidate]]
        self.state.learn(turn.plan, candidate.program, parts, verdict)
        for source in self.sources if turn.plan.steered else ():
            if not (verdict.screened and source.needs_watching):
                source.observe(turn, candidate, verdict)
        self.state.stale = self.state.stale // 2 if self.state.is_news else self.state.stale + (not verdict.screened)
