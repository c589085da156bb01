"""Positive controls: some of the pass's own results are spoilt, and must then fail under the same contract."""

from dataclasses import dataclass, replace

from fxlab.findings.records import NO_EFFECT, Result
from fxlab.findings.replaying import Judge
from fxlab.findings.shrinking import shrunk
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.oracles.tolerance import Tolerance
from fxlab.search.plan import Plan
from fxlab.search.triage import Triage

_GAP, _GAP_ON_A_CHEAP_IR = 40, 200  # programs after the first control. Each gap is twice the last
_MOST_IN_DOUBT = 12  # controls in a row


@dataclass
class Sampler:
    """Decides which firings get a control: the first, ever fewer after it, and each while the outcome is in doubt."""

    attempts: int = 0
    refuted: int = 0
    let_through: int = 0
    wait: int = 0  # programs

    def note(self, is_refuted: bool | None, gap: int) -> None:
        """None for a control that showed nothing either way."""
        self.attempts += 1
        self.refuted += is_refuted is True
        self.let_through += is_refuted is False
        in_doubt = self.refuted <= 2 * self.let_through and self.attempts < _MOST_IN_DOUBT
        self.wait = 0 if in_doubt else gap * 2 ** max(self.refuted - 2 * self.let_through - 1, 0)


def _what_let_it_through(plan: Plan, triage: Triage, judge: Judge, case: Case, verdict: Verdict) -> str:
    """Nothing, if the check would have failed on it."""
    if verdict.mismatch is None:
        if any(case.tolerance) and judge(replace(case, tolerance=Tolerance())).mismatch:
            return f"the tolerance {case.tolerance}"
        return "elements that are left unjudged" if verdict.elements_judged < verdict.elements else NO_EFFECT
    if verdict.mismatch.exemption:
        return f"the exemption {verdict.mismatch.exemption}"
    if triage.excuse(plan, case, verdict):  # which is only a guess until the failure has been shrunk
        case, verdict = shrunk(judge, case, verdict, plan.settings, plan.sketch_of(case.ir))
        if excuse := triage.excuse(plan, case, verdict, is_shrunk=True):
            return f"the {'accepted' if excuse.accepted else 'known'} finding {excuse.name}"
    return ""


def control(
    plan: Plan, triage: Triage, judge: Judge, sampler: Sampler, result: Result, case: Case, verdict: Verdict
) -> None:
    """Follows each real verdict, and judges the case again with a spoilt result if one is due."""
    sampler.wait -= 1
    is_waived = plan.subject.control_oracle not in case.oracles
    # With `randomness` waived, a program that draws has nothing to compare.
    is_compared = verdict.elements_judged or not verdict.elements
    if sampler.wait > 0 or is_waived or result.findings or not (verdict.counts_towards_a_green and is_compared):
        return
    spoilt = judge(case := replace(case, spoilt=True, trusts_capture=True))
    result.seconds["controls"] += sum(spoilt.seconds.values())
    # A loud failure may be that of a compiler which can't take the spoilt graph.
    is_loud = spoilt.mismatch is not None and spoilt.mismatch.symptom.severity > Severity.SILENT
    is_refuted = None
    if spoilt.spoilt and not is_loud and spoilt.status not in (Status.SKIPPED, Status.CAPTURE):
        reason = _what_let_it_through(plan, triage, judge, case, spoilt)
        result.controls.tried += 1
        result.controls.refuted += not reason
        result.controls.let_through.update([reason] * bool(reason))
        is_refuted = None if reason == NO_EFFECT else not reason
    sampler.note(is_refuted, _GAP_ON_A_CHEAP_IR if case.ir.is_cheap else _GAP)
