"""Which IR gets the next program. If they are only guesses, each is tried briefly, and those on which it fires stay."""

from collections import Counter
from dataclasses import dataclass, field

from fxlab.irs.ir import IR
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.search.plan import Plan

# In the milliseconds that IRs give as their cost, so that a seed gives the same run anywhere.
_HEAD_START, _FIRST_ROUND, _FAIR_TRY = 200, 300, 2500
_LEAST_COST = 4  # of drawing and judging any program
_ONLY_RAISES = 6  # programs, after which an IR that the pass has never got through has had its try


def _raises(verdict: Verdict) -> bool:
    return verdict.failed and verdict.mismatch is not None and verdict.mismatch.symptom is Symptom.SUBJECT_RAISES


@dataclass
class IRChoice:
    """IRs go by name. A sketch counts for the IR that it stands for."""

    spent: Counter[str] = field(default_factory=Counter)
    fired: set[str] = field(default_factory=set)  # or the user's example or an earlier finding has settled it
    passed: set[str] = field(default_factory=set)  # the pass got through some program
    blamed: set[str] = field(default_factory=set)  # an exception has counted there, so it must while it is shrunk
    raised: Counter[str] = field(default_factory=Counter)

    def _only_raises(self, ir: IR) -> bool:
        return ir.name not in self.passed | self.fired and self.raised[ir.name] >= _ONLY_RAISES

    def kept(self, plan: Plan) -> list[IR]:
        """Those that the pass is held to."""
        fired = [ir for ir in plan.irs if ir.name in self.fired]
        return fired or [ir for ir in plan.irs if ir.name in self.passed] or [plan.irs[0]]

    def next(self, plan: Plan) -> IR:
        if not plan.irs_are_guesses:  # they share the time, each by how often it is named
            names = [ir.name for ir in plan.irs]
            return min(plan.irs, key=lambda ir: self.spent[ir.name] / names.count(ir.name))
        kept = self.kept(plan)
        on_trial = [ir for ir in plan.irs if self.spent[ir.name] < _FAIR_TRY and not self._only_raises(ir)]
        return min([*kept, *on_trial], key=lambda ir: self.spent[ir.name] - _HEAD_START * (ir is plan.irs[0]))

    def charge(self, ir: IR, shown: IR) -> None:
        self.spent[ir.name] += max(int(shown.cost), _LEAST_COST)

    def is_misfit(self, plan: Plan, ir: IR, verdict: Verdict) -> bool:
        """Takes note of a verdict, and says whether it may only show that the pass doesn't take such graphs."""
        if verdict.status is Status.PASSED:
            self.passed.add(ir.name)
        if _raises(verdict):
            self.raised[ir.name] += 1
        elif not (verdict.failed and verdict.only_swept):
            if verdict.failed or (verdict.status is Status.PASSED and (verdict.fired or verdict.opaque)):
                self.fired.add(ir.name)
            return False
        all_were_tried = all(self.spent[each.name] >= _FIRST_ROUND or self._only_raises(each) for each in plan.irs)
        if all_were_tried and any(each is ir for each in self.kept(plan)):
            self.blamed.add(ir.name)
        return ir.name not in self.fired | self.blamed
