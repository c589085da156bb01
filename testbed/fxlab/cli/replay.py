"""`fxlab replay`: one stored finding, against the subject as it is now."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from fxlab.contract import FLAGS
from fxlab.errors import UsageError, first_line
from fxlab.findings.records import Finding
from fxlab.findings.replaying import replayed, restored
from fxlab.irs.table import IRS
from fxlab.judge.devices import keep_forkable
from fxlab.judge.verdict import Status, Verdict
from fxlab.reporting.text import describe, printable
from fxlab.run.job import DEFAULT_MEMORY, DEFAULT_TIMEOUT, Job, isolation_for, source_file
from fxlab.run.plans import plans
from fxlab.run.sandbox import Sandbox, warm_up
from fxlab.search.options import CheckOptions
from fxlab.search.triage import Triage


def _job(finding: Finding, subject: str | None) -> Job:
    stored = finding.replay
    subject, ir = subject or stored["subject"], stored["ir"] or (None if finding.ir == "eager" else finding.ir)
    if not isinstance(subject, str):
        raise UsageError(f"{finding.subject} has no importable name; give one with --subject, or run {finding.path}")
    if ir == "custom":
        raise UsageError(f"the finding's capture step has no importable name; run {finding.path} instead")
    # An IR that isn't a built-in one is the subject's own.
    ir = ir if stored["ir"] or ir in IRS else None
    if None in (stored.get("after") or ()):
        raise UsageError(f"a pass that must run first has no importable name; run {finding.path} instead")
    contract = {name: stored[name] for name in FLAGS if name in stored}
    options = CheckOptions(ir, finding.device, seed=finding.seed, role=stored.get("role"), **contract)
    limits = stored.get("timeout", DEFAULT_TIMEOUT), stored.get("memory", DEFAULT_MEMORY)
    return Job((subject,), options, isolation_for(finding.device), *limits)


def _as_it_fails_now(finding: Finding, verdict: Verdict) -> Finding:
    now = {name: getattr(verdict.explanation, name) for name in ("diff", "node", "guilty")}
    now |= {name: getattr(verdict.mismatch, name) for name in ("kind", "message", "traceback", "error", "tolerance")}
    return replace(finding, **now)


def run_replay(finding: Finding, path: Path, subject: str | None) -> int:
    finding = replace(finding, path=str(path.with_suffix(".py")))
    try:
        job = _job(finding, subject)
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged or from a newer fxlab ({first_line(error)})") from error
    if subject is None:
        # The run's folder is usually inside the one that it was started from.
        job = job.looking_in([Path(), *path.absolute().parents])
        if (file := source_file(job.subjects[0])) and not file.is_file():
            raise UsageError(f"there is no file {file}; say where the pass is now with --subject")
    keep_forkable(job.options.device)
    (plan,) = plans(job)
    if plan.skipped:
        raise UsageError(f"{job.subjects[0]} can't run here: {plan.skipped}")
    try:
        case = restored(finding.replay, partial(plan.case, ir=plan.ir_named(finding.ir) or plan.irs[0]))
    except ValueError as error:
        raise UsageError(f"{path} is damaged or from a newer fxlab ({error})") from error
    if job.isolation == "fork":
        warm_up(job)
    sandbox = Sandbox(job)
    try:
        verdict = replayed(partial(sandbox.run, 0), replace(case, explain=True), finding.intermittent)
    finally:
        sandbox.close()
    if verdict.mismatch is not None:
        excuse = Triage().excuse(plan, case, verdict, is_shrunk=True)
        known = f", as the known finding {excuse.name}" if excuse else ""
        print(f"It still fails{known}.\n\n{describe(_as_it_fails_now(finding, verdict))}")
        return 1
    if verdict.status is not Status.PASSED:
        print(printable(f"It couldn't be judged: {verdict.reason or verdict.status.value}."))
        return 3
    print(f"It passes now{'' if verdict.fired or verdict.opaque else ', and the pass leaves the graph alone'}.")
    return 0
