"""A few seconds of one subject's search: the unit of work that executors run."""

import time
from dataclasses import dataclass, replace
from functools import partial

from fxlab.errors import UsageError
from fxlab.findings import listing
from fxlab.findings.causes import Cause
from fxlab.findings.records import Result
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Symptom
from fxlab.run.driver import drive
from fxlab.run.job import Job
from fxlab.run.plans import plans
from fxlab.run.sandbox import Sandbox
from fxlab.search.loop import Search
from fxlab.search.memory import Memory


@dataclass
class Lane:
    """One sequence of programs for one subject, carried from batch to batch."""

    subject: int
    memory: Memory


def _is_fatal(verdict: Verdict) -> bool:
    return verdict.mismatch is not None and verdict.mismatch.symptom is Symptom.FATAL


def _in_the_sandbox(job: Job, lane: Lane, case: Case) -> Verdict:
    verdict = sandbox_for(job).run(lane.subject, case)
    if verdict.mismatch and _is_fatal(verdict):
        verdict.mismatch = plans(job)[lane.subject].subject.exempted(case, verdict.mismatch)
    return verdict


def _judged(job: Job, lane: Lane, case: Case) -> Verdict:
    """In the sandbox, with a second look at a failure that ends the process."""
    run = partial(_in_the_sandbox, job, lane)
    verdict = run(case)
    if not _is_fatal(verdict) or case.shrinking or lane.memory.record.triage.is_repeat(case, verdict):
        return verdict
    assert verdict.mismatch is not None
    if verdict.mismatch.kind != "crash":
        # A limit that is passed only once says more about the machine than about the pass.
        verdict = run(case)
    if _is_fatal(verdict) and plans(job)[lane.subject].subject.forms:
        untouched = run(replace(case, passes=0, calls=tuple(verdict.calls[-1:]) or case.calls))
        if untouched.mismatch and _is_fatal(untouched):
            return Verdict(Status.CAPTURE, f"without the pass too, {untouched.mismatch.message}")
    return verdict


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


def run_batch(job: Job, lane: Lane, reported: list[Cause], seconds: float, left: float) -> tuple[Lane, Result]:
    """Checks programs until the time is used up, or there is a finding to announce. `left` is of the budget."""
    lane.memory.record.triage.reported, start = reported, time.monotonic()
    judge = partial(_judged, job, lane) if job.isolation else None
    search = Search(plans(job)[lane.subject], lane.memory, judge)
    try:
        for result in drive(search, seconds, left):
            if result.findings or (search.owed and time.monotonic() > start + seconds):
                break
    except UsageError as error:
        if not search.plan.in_a_package:
            raise
        search.result.unavailable = str(error)
    for finding in (*search.result.findings, *search.result.outside):
        finding.replay |= {"timeout": job.timeout, "memory": job.memory}
    result = search.finish()
    result.source = listing.excerpts(search.plan.subject.watched) if result.lines else []
    return lane, result
