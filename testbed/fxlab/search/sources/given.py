"""The user's examples once they have been imported, seeds, declared patterns and real models."""

from collections.abc import Sequence
from dataclasses import dataclass

from fxlab.findings.records import Finding
from fxlab.search.checker import Checker
from fxlab.search.plan import Plan
from fxlab.search.source import Candidate, Opening, Turn


@dataclass
class Given(Opening):
    shares_captures, needs_watching = False, True
    captured: int = 0
    sketched: int = 0

    def start(self, plan: Plan, earlier: Sequence[Finding], is_first: bool) -> None:
        self.captured = 0 if is_first else len(plan.given_programs)

    def owed(self, plan: Plan) -> int:
        return max(min(plan.options.owed_examples, len(plan.given_programs)) - self.captured, 0)

    def remaining(self, plan: Plan, position: int) -> int:
        """Real models are slow to capture, so they are spread among the first generated programs."""
        return self.owed(plan) or (self.captured < len(plan.given_programs) and position >= 2 * self.captured)

    def step(self, checker: Checker) -> None:
        plan, number = checker.plan, self.captured
        self.captured += 1
        name, program = plan.given_programs[number]
        checker.result.models += [name] * bool(name)
        is_own = number < len(plan.own_programs)
        for ir in checker.irs:
            checker.check(plan.strict_case(plan.own_programs[number], ir) if is_own else plan.case(program, ir))

    def share(self, turn: Turn) -> float:
        """Real captures get to the examples only slowly, and each is a pattern to trim and to sweep."""
        return turn.ir.screens and self.sketched < len(turn.plan.examples) and turn.state.count % 3 == 0

    def propose(self, turn: Turn) -> Candidate | None:
        self.sketched += 1
        return Candidate(turn.plan.examples[self.sketched - 1]) if self.sketched <= len(turn.plan.examples) else None
