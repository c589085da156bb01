"""Judges a pass on one program with three runs: eager, the graph untouched, and the graph after the pass."""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from torch import fx

from fxgen.program.calls import Call, holds
from fxgen.program.sizes import symbols_named_in
from fxlab.capture.admission import Admission
from fxlab.capture.fingerprint import fingerprint, operator_name
from fxlab.engine import divergence
from fxlab.engine.context import Trial
from fxlab.engine.outcome import CAPTURE, FAILED, UNSTABLE, Stop
from fxlab.engine.schedule import other_sizes
from fxlab.engine.variant import Variant, graph_module
from fxlab.oracles.equivalence import Comparison
from fxlab.oracles.health import health
from fxlab.oracles.mismatch import Mismatch
from fxlab.subjects.torch_passes import as_captured

# Where the untouched graph is wrong in one of these ways, nothing about that call can be held against the pass.
_DATA_READS = ("item", "_local_scalar_dense", "nonzero")
_DISQUALIFYING = ("error", "checks", "structure", "values", "state", "randomness", "gradients")


def fail(trial: Trial, comparison: Comparison, mismatch: Mismatch) -> Stop:
    """The stop for a mismatch on one call, with the calls that a reproducer must make."""
    call = mismatch.call
    first = 0 if comparison.written else call - ("previous call" in mismatch.message)
    kept = [
        index
        for index in range(first, call)
        if not (comparison.expected[index].error or comparison.actual[index].error)
    ]
    trial.outcome.calls = [trial.calls[index] for index in [*kept, call]]
    if trial.calls[call][1] == "sizes":
        mismatch = replace(mismatch, kind="sizes", message=f"at other sizes, {mismatch.message}")
    return Stop(FAILED, mismatch=mismatch)


def _scalar_sources(gm: fx.GraphModule) -> set[int]:
    """The positions of the inputs that the graph reads a data-dependent number from."""
    pending = [node for node in gm.graph.nodes if operator_name(gm, node) in _DATA_READS]
    seen = set(pending)
    while pending:
        new = set(pending.pop().all_input_nodes) - seen
        seen |= new
        pending += new
    # Dynamo drops and reorders placeholders but keeps the inputs' names; make_fx keeps only their order.
    placeholders = enumerate(gm.graph.find_nodes(op="placeholder"))
    named = [(position, re.search(r"x(\d+)", node.name)) for position, node in placeholders if node in seen]
    return {int(name[1]) if name else position for position, name in named}


class _Judge:
    def __init__(self, trial: Trial, variant: Variant) -> None:
        self.trial, self.variant, self.oracles = trial, variant, trial.plan.oracles
        self.inserter = trial.plan.subject._role == "inserter"
        self.capture_fault = ""

    @cached_property
    def untouched(self) -> Variant:
        return Variant(self.trial, []).build()

    def compare(self, gradients: bool = False) -> Comparison:
        trial = self.trial
        expected = [trial.example] if trial.calls == [trial.example_call] and not gradients else None
        comparison = Comparison(trial.eager, self.variant.runnable, trial.probes(), self.oracles, expected, gradients)
        self.variant.check_stopped()
        baseline = None
        faults: dict[int, list[Mismatch]] = {}
        for mismatch in comparison.mismatches():
            direct = self.inserter and mismatch.kind == "checks" and self._checkable(mismatch)
            if not (trial.request.trusts_capture or direct):
                baseline = baseline or Comparison(
                    trial.eager, self.untouched.runnable, trial.probes(), self.oracles, comparison.expected, gradients
                )
                calls = range(0 if comparison.written else mismatch.call, mismatch.call + 1)
                faults |= {call: list(baseline.at(call)) for call in calls if call not in faults}
                if self._blamed(mismatch, [fault for call in calls for fault in faults[call]]):
                    continue
                if mismatch.error is not None and mismatch.call in baseline.unstable_calls:
                    comparison.unstable_calls.add(mismatch.call)
                    continue
            raise fail(trial, comparison, mismatch)
        return comparison

    def _checkable(self, mismatch: Mismatch) -> bool:
        """Export deletes an `item()` that only a float check reads. No later pass can assert on what isn't there."""
        program, bindings = self.trial.program, dict(self.trial.calls[mismatch.call][0].bindings)
        broken = [step.condition for step in program.steps if step.condition and not holds(step.condition, bindings)]
        if not broken or self.trial.plan.subject._passes == (as_captured,):
            return True
        kept = _scalar_sources(self.untouched.module)
        lost = {f"u{leaf.id}" for index, leaf in enumerate(program.input_leaves()) if index not in kept}
        return any(lost.isdisjoint(symbols_named_in(condition)) for condition in broken)

    def _blamed(self, mismatch: Mismatch, faults: list[Mismatch]) -> bool:
        for fault in faults:
            same_call = fault.call == mismatch.call
            if (
                fault.kind == "state"
                or (same_call and fault.kind in (mismatch.kind, *_DISQUALIFYING))
                or fault.kind == "error"
            ):
                if fault.call == 0 and fault.kind in _DISQUALIFYING:
                    self.capture_fault = f"the untouched graph differs in {fault.origin or fault.kind}"
                return True
        return False

    def _health(self, variant: Variant) -> list[Mismatch]:
        try:
            return list(health(variant.module, None if variant.inputs is None else self.trial.inputs()))
        finally:
            variant.runnable.reset()

    def _added_guard(self) -> Iterator[Mismatch]:
        before, after = self.variant.admission, Admission(self.variant.fakes)
        if len(after.guards) == len(before.guards):
            return
        rng, trial = random.Random(self.trial.request.seed), self.trial
        for call in other_sizes(trial.program, rng, 2) + other_sizes(trial.program, rng, 2):
            if before.admits(inputs := trial.inputs(call)) and not after.admits(inputs):
                added = ", ".join(str(guard.expr) for guard in after.shape_env.guards[len(before.guards) :])
                message = f"the pass adds the guard {added}, which rules out sizes {[tuple(x.shape) for x in inputs]}"
                yield Mismatch("sizes", message, f"assert len(shape_env.guards) == guards, {message!r}", origin="guard")

    def _second_run(self) -> Iterator[Mismatch]:
        gm, again = graph_module(self.variant.target), Variant(self.trial, self.variant.forms)
        if gm is not None:
            before = fingerprint(gm).code
            result = graph_module(again.transform(self.variant.target, self.trial.inputs()))
            if result is not None and fingerprint(result).code != before:
                yield Mismatch("idempotence", "a second run of the pass changes the graph again")

    def _static(self) -> Iterator[Mismatch]:
        if "sizes" in self.oracles:
            yield from self._added_guard()
        if "health" in self.oracles and self.variant.fired and (found := self._health(self.variant)):
            inherited = {fault.origin for fault in self._health(self.untouched)}
            yield from (mismatch for mismatch in found if mismatch.origin not in inherited)
        if "idempotence" in self.oracles and self.variant.fired:
            yield from self._second_run()

    def _admits(self, call: Call) -> bool:
        admission = self.variant.admission
        return admission.assumes_nothing or admission.admits(self.trial.inputs(call))

    def run(self) -> None:
        trial, variant = self.trial, self.variant
        if variant.changed or self.inserter:
            # make_fx inserts no asserts, so only an inserter is asked to raise there.
            trial.schedule(self._admits, self.inserter or trial.ir != "aten")
        else:
            trial.calls = [*trial.request.calls, trial.example_call][:1]
        unstable = self.compare().unstable_calls
        if "gradients" in self.oracles and variant.changed:
            # At a tie or an infinity, two right graphs may pick different subgradients.
            trial.calls = [(call, role) for call, role in trial.calls if call.regime == "normal" and role != "breaking"]
            self.compare(gradients=True)
        for mismatch in self._static():
            raise Stop(FAILED, mismatch=mismatch)
        if self.capture_fault:
            raise Stop(CAPTURE, self.capture_fault)
        if unstable >= {0, min(1, len(trial.calls) - 1)}:
            raise Stop(UNSTABLE)


def judge_pass(trial: Trial) -> None:
    variant, outcome = Variant(trial, trial.plan.forms[: trial.request.passes]), trial.outcome
    try:
        variant.build()
        if trial.plan.subject._role == "inserter":
            variant.fired = "_assert_scalar" in getattr(variant.module, "code", "") or variant.changed
        _Judge(trial, variant).run()
    except Stop as stop:
        variant.fired |= stop.status == FAILED
        if stop.status == FAILED and trial.request.explain:
            outcome.details |= divergence.explain(trial, variant)
        raise
    finally:
        outcome.fired, outcome.rewritten = variant.fired, tuple(sorted(set(variant.rewritten)))
        outcome.coverage = frozenset(variant.coverage)
