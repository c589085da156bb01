"""Judges a pass on one program with three runs: eager, the graph untouched, and the graph after the pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from fxgen.toolkit import Call
from fxlab.irs.staging import Stage
from fxlab.judge import direct
from fxlab.judge.case import Role, Scheduled
from fxlab.judge.kernels import require_modules
from fxlab.judge.trial import Trial
from fxlab.judge.variant import Variant
from fxlab.judge.verdict import Status, Stop
from fxlab.oracles.comparison import Comparison
from fxlab.oracles.mismatch import Mismatch, Severity
from fxlab.oracles.observation import Runnable
from fxlab.oracles.table import graph_checks

# Where the untouched graph is wrong in one of these ways, nothing about that call can be held against the pass.
_DISQUALIFYING = ("error", "checks", "structure", "values", "state", "randomness", "gradients")


def _explains(fault: Mismatch, mismatch: Mismatch) -> bool:
    """Whether a fault of the untouched graph accounts for a mismatch on that call or a later one."""
    if fault.call < mismatch.call:
        return fault.kind in ("state", "error")
    return fault.kind in (mismatch.kind, *_DISQUALIFYING)


class ThreeRuns:
    def __init__(self, trial: Trial, variant: Variant) -> None:
        self.trial, self.case, self.variant = trial, trial.case, variant
        self.capture_fault = ""

    def answers_alone_for(self, mismatch: Mismatch, call: Call) -> bool:
        """Whether the pass is at fault even if the untouched graph has the same mismatch."""
        return False

    def needs_every_call(self) -> bool:
        return self.variant.changed

    def _faults_of_capture(self, comparison: Comparison) -> Callable[[int], list[Mismatch]]:
        """By call. The untouched graph is captured only if this is asked."""

        @cache
        def baseline() -> Comparison:
            return Comparison(
                self.trial.eager, self.variant.baseline, comparison.probes, self.case.oracles, comparison.expected,
                comparison.gradients,
            )  # fmt: skip

        return cache(lambda call: list(baseline().at(call)))

    def _blamed(self, mismatch: Mismatch, faults: Sequence[Mismatch]) -> bool:
        fault = next((fault for fault in faults if _explains(fault, mismatch)), None)
        if fault and fault.call == 0 and fault.kind in _DISQUALIFYING:
            self.capture_fault = f"the untouched graph differs in {fault.origin or fault.kind}"
        return fault is not None

    def _compare(self, calls: list[Scheduled], gradients: bool = False) -> None:
        trial, case = self.trial, self.case
        expected = [trial.example] if calls == [case.example] and not gradients else None
        comparison = Comparison(
            trial.eager, self.variant.runnable, trial.probes(calls), case.oracles, expected, gradients
        )
        self.variant.hosting.check_stopped()
        require_modules(seen.error for seen in comparison.actual)
        faults_on = self._faults_of_capture(comparison)
        for mismatch in comparison.mismatches():
            if mismatch.exemption and not case.grants(mismatch.exemption):
                mismatch = replace(mismatch, exemption="", needs="")
            if (worst := trial.verdict.mismatch) and worst.severity <= mismatch.severity:
                continue
            if not (case.trusts_capture or self.answers_alone_for(mismatch, calls[mismatch.call].call)):
                bearing = range(0 if comparison.written else mismatch.call, mismatch.call + 1)
                if self._blamed(mismatch, [fault for call in bearing for fault in faults_on(call)]):
                    if case.ir.screens:
                        break  # it decides nothing, and each further difference costs dozens of reruns
                    continue
            trial.note_on_call(replace(mismatch, training=gradients), comparison, calls)
            if mismatch.severity is Severity.SILENT:
                break
        trial.count(comparison)

    def _admits(self, call: Call) -> bool:
        admission = self.variant.admission
        return admission.assumes_nothing or admission.admits(self.trial.inputs(call))

    def calls(self) -> list[Scheduled]:
        return self.trial.schedule(self._admits)

    def _screen(self) -> None:
        case, trial, variant = self.case, self.trial, self.variant
        if not self.needs_every_call():
            return
        if any(step.condition or step.effects.data_dependent for step in case.program.steps):
            calls = self.calls()
        else:
            is_new = variant.pipeline.judged.is_new(case.program, variant.changes)
            calls = direct.quick_calls(case, is_new, self._admits)
        # Programs take turns, as they do in a sketch of a stage.
        if "gradients" in case.oracles and (case.seed % 2 or not variant.hosting.judges_outputs):
            self._compare(calls[:1], gradients=True)
        else:
            eager = trial.eager if case.has_state else Runnable(trial.module(), {})
            direct.compare(case, eager, variant.runnable, calls, trial.verdict.calls)
            if "health" in case.oracles:
                direct.check_metadata(variant.pipeline.judged)

    def run(self) -> None:
        case, verdict = self.case, self.trial.verdict
        if case.is_direct:
            self._screen()
            return
        calls = self.calls() if self.needs_every_call() else [*case.calls, case.example][:1]
        outputs_too = self.variant.hosting.judges_outputs
        if outputs_too:
            self._compare(calls)
        settled = verdict.mismatch is not None and verdict.mismatch.severity is Severity.SILENT
        if "gradients" in case.oracles and (self.variant.changed or not outputs_too) and not settled:
            # At a tie or an infinity, two right graphs may pick different subgradients.
            self._compare([c for c in calls if c.call.regime == "normal" and c.role != Role.BREAKING], gradients=True)
        for check in () if isinstance(case.ir, Stage) else graph_checks(case.oracles):
            if verdict.mismatch and verdict.mismatch.severity < Severity.UNTIDY:
                break
            for mismatch in check(self.variant):
                self.trial.note(mismatch)
        if self.capture_fault:
            raise Stop(Status.CAPTURE, self.capture_fault)
        if verdict.elements and not verdict.elements_judged and {"values", "randomness"} <= case.oracles:
            raise Stop(Status.UNSTABLE)
