"""A few seconds of checking one subject: the unit of work that executors run."""

import hashlib
import platform
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import torch

from fxgen import Program, storage
from fxgen.calls import Call
from fxgen.reduction import reduce
from fxgen.rendering import classes
from fxlab import timing
from fxlab.capture.routes import flat
from fxlab.engine.containment import FATAL, contained
from fxlab.engine.context import Request
from fxlab.engine.job import Job
from fxlab.engine.outcome import CAPTURE, FAILED, SKIPPED, Outcome
from fxlab.engine.plan import Plan, ir_name, plans
from fxlab.engine.real_models import real_models
from fxlab.engine.reproducer import reproducer
from fxlab.engine.results import Finding, Result, cause_of, same_cause
from fxlab.engine.sandbox import Sandbox
from fxlab.engine.search import Search
from fxlab.errors import UsageError

_SHRINK_SECONDS = 25.0
_HANG_WHILE_SHRINKING = 2.0  # seconds; the result is confirmed with the full limit
# One bug shows as any of these, by the program that it meets.
_WRONG_RESULT = ("values", "structure", "error", "sizes", "state", "randomness")


@dataclass
class Lane:
    """One sequence of programs for one subject, carried from batch to batch."""

    subject: int
    search: Search
    first: list[Request] = field(default_factory=list)  # stored findings, tried before anything else
    takes_given: bool = True  # whether the real models, or the user's example, are this lane's to try
    fixed: int = 0  # how many of them it has tried
    repeats: Counter[str] = field(default_factory=Counter)
    skips: Counter[str] = field(default_factory=Counter)


def versions() -> dict[str, str]:
    return {"fxlab": version("fxlab"), "torch": str(torch.__version__), "python": platform.python_version()}


def stored_request(subject: int, finding: Finding) -> Request:
    calls = tuple(
        (Call(tuple(map(tuple, c["bindings"])), c["seed"], c["regime"]), c["role"]) for c in finding.replay["calls"]
    )
    return Request(subject, storage.load(finding.replay["program"]), finding.ir, finding.replay["seed"], calls)


def _finding(plan: Plan, request: Request, outcome: Outcome) -> Finding:
    job, program, mismatch = plan.job, request.program, outcome.mismatch
    assert mismatch is not None
    given = job.subjects[request.subject]
    source = classes(program, job.device)
    digest = hashlib.sha256(f"{plan.subject.name}{request.ir}{job.device}{source}{program.leaves}".encode()).hexdigest()
    name = "".join(char if char.isascii() and char.isalnum() else "_" for char in plan.subject.name)[:40]
    script, reference = reproducer(plan, request, outcome)
    script = contained(script, mismatch)
    last_call = outcome.calls[-1][0] if outcome.calls else Call(program.bindings)
    replay = {
        "subject": given if isinstance(given, str) else reference,
        "ir": job.ir if isinstance(job.ir, str) else None if job.ir is None else "custom",
        "allow": job.allow + plan.subject._allow,
        "also": job.also + plan.subject._also,
        "timeout": job.timeout,
        "memory": job.memory,
        "seed": request.seed,
        "program": storage.dump(program),
        "calls": [call._asdict() | {"role": role} for call, role in outcome.calls],
    }
    sizes = [[list(x.shape) for x in flat(call.inputs(program, "cpu"))] for call in (Call(program.bindings), last_call)]
    details = {key: outcome.details[key] for key in ("diff", "node", "guilty") if key in outcome.details}
    finite = mismatch.error is not None and mismatch.error < float("inf")
    return Finding(
        f"{name}_{mismatch.kind}_{digest[:8]}", plan.subject.name, mismatch.kind, mismatch.message, source, script,
        len(program), request.ir, job.device, job.seed, versions(), sizes[0], sizes[1],
        error=mismatch.error if finite else None, tolerance=mismatch.tolerance, traceback=mismatch.traceback,
        cause=cause_of(outcome), replay=replay, **details,
    )  # fmt: skip


def _alike(first: Outcome, second: Outcome) -> bool:
    if second.status != FAILED or not (first.mismatch and second.mismatch):
        return False
    if first.mismatch.kind in _WRONG_RESULT and second.mismatch.kind in _WRONG_RESULT:
        return True
    same_origin = first.mismatch.origin == second.mismatch.origin or first.mismatch.kind == "checks"
    return first.mismatch.kind == second.mismatch.kind and same_origin


def shrunk(plan: Plan, sandbox: Sandbox, request: Request, outcome: Outcome) -> tuple[Request, Outcome]:
    assert outcome.mismatch is not None
    hangs = outcome.mismatch.kind == "hang"
    deadline = time.monotonic() + _SHRINK_SECONDS
    timeout = min(_HANG_WHILE_SHRINKING, plan.job.timeout) if hangs else None

    def fails(trusting: bool, program: Program) -> bool:
        return _alike(
            outcome, sandbox.run(replace(request, program=program, calls=(), trusts_capture=trusting), timeout)
        )

    # Skipping the untouched graph halves the cost. If that led to a fault of capture's, start again with it.
    for trusting in (True, False):
        program = reduce(request.program, plan.settings, partial(fails, trusting), lambda: time.monotonic() > deadline)
        smaller = request if program is request.program else replace(request, program=program, calls=())
        if hangs and smaller is request:
            break
        if _alike(outcome, explained := sandbox.run(replace(smaller, explain=True))):
            return smaller, explained
        deadline = time.monotonic() + _SHRINK_SECONDS
    return request, outcome


class _Batch:
    def __init__(self, job: Job, lane: Lane, causes: list[dict[str, Any]]) -> None:
        self.job, self.lane, self.causes = job, lane, causes
        self.plan, self.sandbox = plans(job)[lane.subject], sandbox_for(job)
        self.result = Result(self.plan.subject.name)

    def _request(self) -> Request:
        plan, lane = self.plan, self.lane
        while lane.first:
            # The user may have answered a finding by ruling its kind of program out.
            if plan.settings.allows((stored := lane.first.pop(0)).program):
                return stored
        models = real_models() if self.job.real_models and not plan.first_programs else {}
        given = [*plan.first_programs, *models.values()]
        # Real models are slow to capture, so they are spread among the first generated programs.
        if lane.takes_given and lane.fixed < len(given) and lane.search.count >= 3 * lane.fixed:
            self.result.models += list(models)[lane.fixed : lane.fixed + 1]
            lane.fixed += 1
            return Request(lane.subject, plan.prepare(given[lane.fixed - 1]), ir_name(plan.irs[0]))
        with timing.timed("testbed"):
            program = lane.search.next(plan, ir := ir_name(plan.irs[lane.search.count % len(plan.irs)]))
        self.result.seconds.update(timing.collect())
        return Request(lane.subject, program, ir, lane.search.count)

    def _is_repeat(self, outcome: Outcome) -> bool:
        return any(same_cause(known, cause_of(outcome)) for known in self.causes)

    def _investigate(self, request: Request, outcome: Outcome) -> None:
        assert outcome.mismatch is not None
        key, lane = f"{outcome.mismatch.kind} {outcome.mismatch.origin}", self.lane
        # Shrinking is slow, so a kind that keeps shrinking to causes already reported gets it less and less often.
        lane.skips[key] -= 1
        if lane.skips[key] > 0 or self._is_repeat(outcome):
            return
        request, outcome = shrunk(self.plan, self.sandbox, request, outcome)
        lane.search.failing = [*lane.search.failing[-20:], frozenset(step.op for step in request.program.steps)]
        lane.repeats[key] += 1
        lane.skips[key] = min(2 ** (lane.repeats[key] - 1), 64)
        if not self._is_repeat(outcome) and not any(same_cause(cause_of(outcome), known) for known in self.causes):
            self.result.findings.append(_finding(self.plan, request, outcome))

    def step(self) -> None:
        request = self._request()
        outcome = self.sandbox.run(request)
        if outcome.mismatch and outcome.mismatch.kind in ("hang", "memory") and not self._is_repeat(outcome):
            # A limit that is passed only once says more about the machine than about the pass.
            outcome = self.sandbox.run(request)
        if outcome.mismatch and outcome.mismatch.kind in FATAL and self.plan.forms and not self._is_repeat(outcome):
            untouched = self.sandbox.run(replace(request, passes=0)).mismatch
            if untouched and untouched.kind in FATAL:
                outcome = Outcome(CAPTURE, reason=f"without the pass too, {untouched.message}")
        self.result._count(outcome)
        self.lane.search.learn(self.plan, request.program, outcome)
        if outcome.status == FAILED:
            self._investigate(request, outcome)

    def guarded_step(self) -> None:
        """In a campaign, an error in fxlab costs one program. In the caller's own process it is raised."""
        tried = self.result.tried
        try:
            self.step()
        except Exception as error:
            if isinstance(error, UsageError) or self.job.isolation == "none":
                raise
            self.result._note(error)
            if self.result.tried == tried:
                self.result._count(Outcome(SKIPPED, reason="an error in fxlab"))
            else:
                self.result.unreported += 1


_sandboxes: dict[str, Sandbox] = {}


def sandbox_for(job: Job) -> Sandbox:
    """This process's sandbox. It outlives a batch, since a spawned one takes seconds to start."""
    if job.token not in _sandboxes:
        close_sandboxes()
        _sandboxes[job.token] = Sandbox(job)
    return _sandboxes[job.token]


def close_sandboxes() -> None:
    while _sandboxes:
        _sandboxes.popitem()[1].close()


def run_batch(
    job: Job, lane: Lane, causes: list[dict[str, Any]], seconds: float, programs: float
) -> tuple[Lane, Result]:
    """Checks programs until the time or the count is used up, or there is a finding to announce."""
    batch, deadline = _Batch(job, lane, causes), time.monotonic() + seconds
    while True:
        batch.guarded_step()
        if batch.result.findings or batch.result.tried >= programs or time.monotonic() >= deadline:
            return lane, batch.result
