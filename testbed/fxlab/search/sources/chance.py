"""Random programs: fresh ones at first, then mostly variations of those that got furthest into the pass."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from fxgen import Program
from fxgen.toolkit import Focus, made_dynamic, random_program, variations, vary
from fxlab.oracles.mismatch import Severity
from fxlab.search.source import Candidate, Source, Turn

_CANDIDATES = 3
# How often to steer clear of what is known to fail. After a mild failure, a worse one may lie in the same operators.
_AVOIDANCE, _AVOIDANCE_OF_MILD = 0.7, 0.25


def _count(turn: Turn) -> int:
    return _CANDIDATES if turn.is_watched else 1


def _focus(turn: Turn) -> Focus:
    focus = turn.focus
    if not turn.screened.smallest:
        return focus
    # Sketches see to the plain programs.
    return replace(focus, symbolic=focus.symbolic + 0.2, idioms={**focus.idioms, "data": 2.5, "sizes": 2.5})


@dataclass
class _Random(Source):
    tries = 3
    failing: deque[tuple[frozenset[str], float]] = field(default_factory=lambda: deque(maxlen=20))

    def programs(self, turn: Turn) -> tuple[Program | None, Iterable[Program]]:
        """A few, after their parent."""
        raise NotImplementedError

    def propose(self, turn: Turn) -> Candidate | None:
        """Building a program costs far less than judging it, so it pays to take the most novel of a few."""
        roll = turn.rng.random()
        avoided = [operators for operators, odds in self.failing if roll < odds]
        for _ in range(4):
            parent, (program, *others) = self.programs(turn)
            program = max(program, *others, key=partial(turn.state.novelty, turn.plan)) if others else program
            if not any(operators <= {step.op for step in program.steps} for operators in avoided):
                break
        return Candidate(program, parent)

    def observe_failure(self, turn: Turn, shrunk: Program, severity: Severity, is_excused: bool) -> None:
        """Otherwise one failure would hide every other cause."""
        odds = _AVOIDANCE if severity == Severity.SILENT else _AVOIDANCE_OF_MILD
        self.failing.append((frozenset(step.op for step in shrunk.steps), odds))


class Screened(_Random):
    """A program that did well as a sketch, with what a sketch can't have."""

    def share(self, turn: Turn) -> float:
        return (0.5 if turn.has_fired else 0.9) if turn.screened.recent else 0

    def programs(self, turn: Turn) -> tuple[Program | None, Iterable[Program]]:
        rng, settings = turn.rng, turn.settings
        if not turn.has_fired and rng.random() < 0.9:  # only a real capture shows that the pass fires
            return None, [rng.choice(turn.screened.recent).program]
        parent = turn.screened.parent(rng)
        focus = replace(turn.focus, sites=parent.sites)
        program = made_dynamic(parent.program, settings, rng, focus)
        return parent.program, [vary(program, settings, rng, focus) if rng.random() < 0.4 else program]


class Dynamic(_Random):
    """A sketch that fired, with symbolic sizes, a size that depends on data, or a check."""

    def share(self, turn: Turn) -> float:
        return 0.8 * (turn.ir.screens and turn.has_fired and turn.settings.symbolic and not turn.plan.subject.leaning)

    def programs(self, turn: Turn) -> tuple[Program | None, Iterable[Program]]:
        parent = turn.state.corpus.parent(turn.rng)
        focus = replace(turn.focus, sites=parent.sites)
        return parent.program, [made_dynamic(parent.program, turn.settings, turn.rng, focus)]


class VariedExamples(_Random):
    def share(self, turn: Turn) -> float:
        """A user's example is all that the user asked for. Seeds and declared patterns only add to the search."""
        return bool(turn.plan.examples) * (1 if turn.plan.options.around is not None and not turn.has_fired else 0.5)

    def programs(self, turn: Turn) -> tuple[Program | None, Iterable[Program]]:
        parent = turn.rng.choice(turn.plan.examples)
        return parent, variations(parent, turn.settings, turn.rng, _focus(turn), _count(turn))


class Variations(_Random):
    def share(self, turn: Turn) -> float:
        aim = turn.plan.aim
        # Few variations come by a size that depends on data, which is what a real capture is then for.
        fresh = aim.fresh if turn.has_fired and not turn.screened.recent else max(aim.fresh, 0.6)
        return bool(turn.state.corpus.smallest) * (1 if turn.plan.options.around is not None else 1 - fresh)

    def programs(self, turn: Turn) -> tuple[Program | None, Iterable[Program]]:
        parent = turn.state.corpus.parent(turn.rng)
        focus = replace(_focus(turn), sites=parent.sites)
        return parent.program, variations(parent.program, turn.settings, turn.rng, focus, _count(turn))


class Fresh(_Random):
    def share(self, turn: Turn) -> float:
        """With an example, it is only the last resort."""
        return turn.plan.options.around is None or not turn.state.corpus.smallest

    def programs(self, turn: Turn) -> tuple[Program | None, Iterable[Program]]:
        count, moves = (1, turn.rng.randint(2, 5)) if turn.ir.is_cheap else (_CANDIDATES, turn.rng.randint(1, 4))
        if turn.plan.subject.leaning:  # its opening is long already, and each symbolic step is slow
            moves = turn.rng.choice((1, 1, 2, 2, 4))
        return None, [random_program(turn.settings, turn.rng, _focus(turn), moves) for _ in range(count)]
