"""Judging one program, whatever the subject."""

import warnings
from dataclasses import replace

from fxlab import timing
from fxlab.engine import devices
from fxlab.engine.context import Request, Trial, quiet
from fxlab.engine.judge_pass import judge_pass
from fxlab.engine.judge_systems import judge_propagator, judge_tracer, judge_tracker
from fxlab.engine.outcome import FAILED, KNOWN, OUTSIDE, Outcome, Stop
from fxlab.engine.plan import Plan
from fxlab.known.matching import match
from fxlab.known.records import Evidence
from fxlab.subjects.forms import WrongForm
from fxlab.subjects.subject import name_of

_JUDGES = {
    "pass": judge_pass,
    "inserter": judge_pass,
    "propagator": judge_propagator,
    "tracer": judge_tracer,
    "tracker": judge_tracker,
}


def _judge(plan: Plan, request: Request) -> Outcome:
    trial = Trial(plan, request)
    outcome = trial.outcome
    try:
        assert trial.example
        _JUDGES[plan.subject._role](trial)
    except Stop as stop:
        if isinstance(stop.__cause__, WrongForm):
            return _judge(plan, request)
        outcome.status, outcome.reason, outcome.mismatch = stop.status, stop.reason, stop.mismatch
    if outcome.mismatch is not None:
        evidence = Evidence(
            plan.subject.name, request.ir, request.program, outcome.mismatch, outcome.rewritten, tuple(outcome.calls)
        )
        if not trial.inside_contract:
            outcome.status, outcome.reason = OUTSIDE, outcome.mismatch.kind
        elif plan.subject._builtin and (known := match(evidence)):
            outcome.status, outcome.reason = KNOWN, known.name
    return outcome


def _guilty(plan: Plan, request: Request) -> str:
    """The last pass of the shortest prefix that fails."""
    prefixes = (replace(request, passes=count, explain=False) for count in range(1, len(plan.forms)))
    count = next((prefix.passes for prefix in prefixes if _judge(plan, prefix).status == FAILED), len(plan.forms))
    return f"{name_of(plan.forms[(count or 1) - 1].fn)} (pass {count} of {len(plan.forms)})"


def run_trial(plan: Plan, request: Request) -> Outcome:
    with (
        timing.timed("testbed"),
        devices.comparable(plan.job.device),
        quiet(),
        warnings.catch_warnings(action="ignore"),
    ):
        outcome = _judge(plan, request)
        if request.explain and outcome.status == FAILED and len(plan.forms) > 1:
            outcome.details["guilty"] = _guilty(plan, request)
        # The pass may have shown that it takes another kind of argument than its signature suggests.
        outcome.details["takes"] = [form.takes for form in plan.forms]
        outcome.poisoned = devices.is_poisoned(plan.job.device)
    outcome.seconds = timing.collect()
    return outcome
