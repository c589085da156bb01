"""Screening programs on sketches, between the real captures that alone decide a verdict."""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

from fxlab.findings.causes import cause_of
from fxlab.findings.shrinking import shrunk
from fxlab.irs.ir import IR
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.checker import Checker
from fxlab.search.options import SKETCHES
from fxlab.search.plan import Plan
from fxlab.search.state import SearchState

_MAX_DOUBT = 6
_QUICK, _FAILED, _SYMBOLIC = 0.3, 4, 1.5  # what sketches cost, beside a watched one. The last is added
_FAIR_TRY = 600  # sketches, after which a pass that has fired on none probably can't
_SOON = 40  # sketches
# Rounds grow once the pass has fired on both kinds of graph, and has had real captures for the firings that it needs.
_LONGEST, _CAPTURES_A_FIRING = 4, 3
# The clock has a say only for a pass as slow as this, so that for any other a seed gives the same run anywhere.
_SLOW_PASS, _LEAST_ROUND, _CAPTURES_A_ROUND = 0.08, 1.0, 6  # seconds, seconds, and times a capture's cost


def sketch_for(plan: Plan, ir: IR) -> IR | None:
    return plan.sketch_of(ir) if plan.steered and SKETCHES not in plan.options.without else None


@dataclass
class Screening:
    """Decides when the next program is a sketch."""

    due: float = 0  # sketches to go before the next real capture
    rest: int = 0  # real captures to go before the next sketch
    doubt: float = 0.0
    rounds: float = 0.0  # of the usual length, so far
    spent: float = 0.0  # the seconds that the pass took on this round's sketches
    passes: deque[float] = field(default_factory=lambda: deque(maxlen=3))  # and on the latest of them
    false_leads: Counter[object] = field(default_factory=Counter)  # failures that only sketches showed, and how often

    def after_real(self, plan: Plan, ir: IR, real: SearchState, sketched: SearchState) -> None:
        self.rest, self.spent = self.rest - 1, 0
        self.passes.clear()
        if self.rest < 0 and sketch_for(plan, ir):
            # A sketch has fixed sizes and no checks, which may be all that the pass looks at.
            lacking = plan.aim.minds_checks or bool(real.corpus.recent) or sketched.count > _FAIR_TRY
            self.due = ir.sketches_a_capture // (8 if lacking and not sketched.corpus.recent else 1)
            if real.corpus.recent and sketched.corpus.recent and not self.doubt:
                self.due *= min(max(real.count / _CAPTURES_A_FIRING / max(plan.options.min_fired, 1), 1), _LONGEST)

    def charge(self, real: IR, verdict: Verdict | None, symbolic: bool) -> None:
        """For a sketch, or for a turn that gave none."""
        cost = _QUICK if verdict is None or verdict.screened else _FAILED if verdict.failed else 1
        self.due -= (cost := cost + _SYMBOLIC * symbolic)
        self.rounds += cost / real.sketches_a_capture if real.sketch else 0

    def after_sketch(self, verdict: Verdict, real: IR, had_fired: bool) -> None:
        # A sketch saves the capture, not the pass. So the round of a slow pass ends early.
        self.passes.append(verdict.seconds.get("pass", 0))
        self.spent += self.passes[-1]
        if min(self.passes) > _SLOW_PASS and self.spent > max(_LEAST_ROUND, _CAPTURES_A_ROUND * real.cost / 1000):
            self.due = 0
        if verdict.status is Status.PASSED and verdict.fired:
            self.doubt = max(self.doubt - 0.1, 0)
            # A short budget must not end before a real capture has shown that the pass fires.
            self.due = self.due if had_fired else min(self.due, _SOON)

    def confirm(self, checker: Checker, sketched: Case, real: Case, of_sketch: Verdict) -> None:
        """Has a sketch's failure checked on the real capture, if it may be a new one."""
        plan, triage = checker.plan, checker.triage
        failure = cause_of(real.program, of_sketch).appearance, frozenset(step.op for step in real.program.steps)
        if triage.is_repeat(real, of_sketch):
            if triage.deserves_a_second_look(real, of_sketch):
                sketched, of_sketch = shrunk(checker.judge, sketched, of_sketch, plan.settings, None)
                if triage.is_new(cause_of(sketched.program, of_sketch)):
                    checker.check(replace(sketched, ir=real.ir), is_suspect=True)
        elif not self.is_worth_a_capture(failure):
            self.misled(failure)
        elif triage.is_due(real, of_sketch, triage.excuse(plan, real, of_sketch), peeking=True):
            self.due = 0
            if not checker.check(real).failed:
                self.misled(failure)

    def is_worth_a_capture(self, failure: object) -> bool:
        """One that a real capture has refuted is tried again ever more seldom."""
        if seen := self.false_leads[failure]:
            self.false_leads[failure] += 1
        return seen == 0 or (seen > 2 and seen & (seen - 1) == 0)

    def misled(self, failure: object) -> None:
        """A sketch failed and the real graph didn't. A pass that needs what sketches lack gets ever fewer."""
        self.false_leads[failure] = max(self.false_leads[failure], 1)
        self.doubt = min(self.doubt + 1, _MAX_DOUBT)
        self.rest = 2 ** int(self.doubt) - 2
        self.due = 0 if self.rest > 0 else self.due
