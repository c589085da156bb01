"""Rewrites that should have happened: with a pass that has been used, on symbolic sizes, or after a respelling."""

from dataclasses import dataclass, field
from inspect import isroutine

from fxgen import Program
from fxgen.toolkit import random_program, vary
from fxlab.irs.ir import is_symbolic
from fxlab.judge.earlier import REUSED
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.source import Candidate, Source, Turn

_MOST_TRIES, _MOST_NOTES = 8, 3


@dataclass
class Reuse(Source):
    """Its programs are new, since a pass may remember each graph that it has seen."""

    tries, shares_captures, needs_watching = 2, False, True
    given: int = 0

    def share(self, turn: Turn) -> float:
        plan, subject = turn.plan, turn.plan.subject
        if turn.ir.hosted or turn.screened.smallest or subject.role != "pass" or subject.is_built_in:
            return 0
        # An object that keeps state may never fire again after its first graph.
        may_be_spent = not all(isroutine(form.fn) or form.manager or form.program_as for form in subject.forms)
        share = 0.04 if turn.has_fired else 0.15 * may_be_spent
        is_due = turn.state.count > 1 and share and "reuse" in subject.oracles_on(plan.irs[0])
        return share / (1 + self.given / 4) if is_due else 0

    def propose(self, turn: Turn) -> Candidate:
        self.given += 1
        parents = [entry.program for entry in turn.state.corpus.recent] or turn.plan.examples
        if parents:
            program = vary(turn.rng.choice(parents), turn.settings, turn.rng, turn.focus)
        else:
            program = random_program(turn.settings, turn.rng, turn.focus, turn.rng.randint(2, 4))
        return Candidate(program, changes={"earlier": REUSED})


def _change(parent: Program, child: Program) -> str:
    if is_symbolic(child) and not is_symbolic(parent):
        operators = ", ".join(step.operator for step in parent.steps)
        return f"it fires on {operators} with fixed sizes, but not if one is symbolic"
    before, after = ([line.strip() for line in program.source().splitlines()] for program in (parent, child))
    old, new = ("; ".join(line for line in a if line not in b) for a, b in ((before, after), (after, before)))
    return f"it fires with `{old}`, but not with `{new}`" if old and new else ""


@dataclass
class LostRewrites(Source):
    """A program that fired, and a harmless change of it that didn't, are each captured alone before that is told."""

    repeats, shares_captures = True, False
    tried: int = 0
    told: set[tuple[object, ...]] = field(default_factory=set)  # what was changed
    pair: list[Program] = field(default_factory=list)  # what is left of one: the program, and then its change
    note: str = ""

    def share(self, turn: Turn) -> float:
        state = turn.state
        waiting = state.corpus.unfired or turn.screened.unfired
        if (
            not (self.pair or turn.ir.screens)
            and waiting
            and self.tried < _MOST_TRIES
            and len(state.notes) < _MOST_NOTES
        ):
            changed, parent, child = waiting.pop()
            if changed not in self.told and (note := _change(parent, child)):
                self.tried, self.pair, self.note = self.tried + 1, [parent, child], note
                self.told.add(changed)
        return 0.5 * bool(self.pair)

    def propose(self, turn: Turn) -> Candidate:
        turn.is_watched = True
        return Candidate(self.pair[-1])

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        is_idle = verdict.status is Status.PASSED and not (verdict.fired or verdict.opaque)
        if candidate.origin == self.name and self.pair:
            self.pair.pop()
            if not (is_idle if self.pair else verdict.fired):
                self.pair.clear()
            elif not self.pair:
                turn.state.notes.append(self.note)
        elif is_idle and candidate.is_harmless and candidate.parent is not None:
            changed = candidate.edit.subject if candidate.edit else ("sizes",)
            turn.state.corpus.unfired.append((changed, candidate.parent, candidate.program))
