"""A few seconds of checking one subject: the unit of work that executors run."""

import hashlib
import platform
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import torch

from fxgen.program import storage
from fxgen.program.calls import Call
from fxgen.program.rendering import classes
from fxlab import timing
from fxlab.capture.routes import flat, is_symbolic
from fxlab.engine.causes import cause_of, explains, same_cause
from fxlab.engine.containment import FATAL, contained
from fxlab.engine.context import Request
from fxlab.engine.job import Job
from fxlab.engine.outcome import CAPTURE, FAILED, PASSED, SKIPPED, Outcome
from fxlab.engine.plan import SKETCH, Plan, ir_name, plans
from fxlab.engine.real_models import real_models
from fxlab.engine.reproducer import reproducer
from fxlab.engine.results import Finding, Result
from fxlab.engine.sandbox import Sandbox
from fxlab.engine.scouting import Scout
from fxlab.engine.search import Search
from fxlab.engine.shrinking import shrunk
from fxlab.errors import UsageError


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

    def __post_init__(self) -> None:
        self.scout = Scout(Search(f"{self.search.seed}/sketches from {self.search.count}", static=True))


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
        cause=cause_of(program, outcome), replay=replay, **details,
    )  # fmt: skip


def _symptom(outcome: Outcome) -> str:
    assert outcome.mismatch is not None
    return f"{outcome.mismatch.kind} {outcome.mismatch.origin}"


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
            program = lane.search.next(plan, ir := self._next_ir(), lane.scout.search.corpus)
        self.result.seconds.update(timing.collect())
        return Request(lane.subject, program, ir, lane.search.count)

    def _next_ir(self) -> str:
        return ir_name(self.plan.irs[self.lane.search.count % len(self.plan.irs)])

    def _screen(self) -> None:
        """Tries one program on a sketch, and on the real capture if that fails."""
        plan, scout, ir = self.plan, self.lane.scout, self._next_ir()
        scout.due -= 1
        with timing.timed("testbed"):
            request = Request(self.lane.subject, scout.search.next(plan, ir), ir, scout.search.count)
        self.result.seconds.update(timing.collect())
        if is_symbolic(request.program):
            return
        outcome = self.sandbox.run(replace(request, ir=SKETCH + ir))
        self.result.sketched += 1
        self.result.seconds.update(outcome.seconds)
        scout.search.learn(plan, request.program, outcome)
        if outcome.status == PASSED and outcome.fired:
            scout.vindicated()
        elif outcome.status == FAILED and self.lane.skips[_symptom(outcome)] > 1:
            self.lane.skips[_symptom(outcome)] -= 1
        elif outcome.status == FAILED and not self._is_repeat(request, outcome):
            scout.due = 0
            if self._check(request).status != FAILED:
                scout.misled()

    def _is_repeat(self, request: Request, outcome: Outcome) -> bool:
        cause = cause_of(request.program, outcome)
        return any(explains(known, cause) for known in self.causes)

    def _investigate(self, request: Request, outcome: Outcome) -> None:
        key, lane = _symptom(outcome), self.lane
        # Shrinking is slow, so a kind that keeps shrinking to causes already reported gets it less and less often.
        lane.skips[key] -= 1
        if lane.skips[key] > 0 or self._is_repeat(request, outcome):
            return
        request, outcome = shrunk(self.plan, self.sandbox, request, outcome)
        failing = [*lane.search.failing[-20:], frozenset(step.op for step in request.program.steps)]
        lane.search.failing = lane.scout.search.failing = failing
        lane.repeats[key] += 1
        lane.skips[key] = min(2 ** (lane.repeats[key] - 1), 64)
        cause = cause_of(request.program, outcome)
        if not any(same_cause(known, cause) for known in self.causes):
            self.result.findings.append(_finding(self.plan, request, outcome))

    def _check(self, request: Request) -> Outcome:
        outcome = self.sandbox.run(request)
        if outcome.mismatch and outcome.mismatch.kind in ("hang", "memory") and not self._is_repeat(request, outcome):
            # A limit that is passed only once says more about the machine than about the pass.
            outcome = self.sandbox.run(request)
        if (
            outcome.mismatch
            and outcome.mismatch.kind in FATAL
            and self.plan.forms
            and not self._is_repeat(request, outcome)
        ):
            untouched = self.sandbox.run(replace(request, passes=0)).mismatch
            if untouched and untouched.kind in FATAL:
                outcome = Outcome(CAPTURE, reason=f"without the pass too, {untouched.message}")
        self.result._count(outcome)
        self.lane.search.learn(self.plan, request.program, outcome)
        if outcome.status == FAILED:
            self._investigate(request, outcome)
        return outcome

    def step(self) -> None:
        lane = self.lane
        if lane.scout.due > 0 and not lane.first:
            self._screen()
        else:
            self._check(self._request())
            lane.scout.after_real(self.plan, self._next_ir(), lane.search)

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
