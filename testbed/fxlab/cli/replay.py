"""`fxlab replay`: one stored finding, against the subject as it is now."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fxlab.engine.batch import stored_request
from fxlab.engine.job import Job, isolation_for, source_file
from fxlab.engine.outcome import KNOWN, PASSED
from fxlab.engine.plan import plans
from fxlab.engine.results import Finding
from fxlab.engine.sandbox import Sandbox, warm_up
from fxlab.errors import UsageError, first_line
from fxlab.reporting.text import describe, printable


def _job(finding: Finding, subject: str | None) -> Job:
    options = finding.replay
    subject, ir = subject or options["subject"], options["ir"] or (None if finding.ir == "eager" else finding.ir)
    if not isinstance(subject, str):
        raise UsageError(f"{finding.subject} has no importable name; give one with --subject, or run {finding.path}")
    if ir == "custom":
        raise UsageError(f"the finding's capture step has no importable name; run {finding.path} instead")
    return Job(
        (subject,), ir, finding.device, tuple(options["allow"]), tuple(options["also"]), seed=finding.seed,
        isolation=isolation_for(finding.device), timeout=options["timeout"], memory=options["memory"],
    )  # fmt: skip


def run_replay(finding: Finding, path: Path, subject: str | None) -> int:
    finding = replace(finding, path=str(path.with_suffix(".py")))
    try:
        job, request = _job(finding, subject), stored_request(0, finding)
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is damaged or from a newer fxlab ({first_line(error)})") from error
    if subject is None:
        # The run's folder is usually inside the one that it was started from.
        job = job.looking_in([Path(), *path.absolute().parents])
        if (file := source_file(job.subjects[0])) and not file.is_file():
            raise UsageError(f"there is no file {file}; say where the pass is now with --subject")
    if reason := plans(job)[0].skipped:
        raise UsageError(f"{job.subjects[0]} can't run here: {reason}")
    if job.isolation == "fork":
        warm_up(job)
    sandbox = Sandbox(job)
    try:
        outcome = sandbox.run(replace(request, explain=True))
    finally:
        sandbox.close()
    if (mismatch := outcome.mismatch) is not None:
        now: dict[str, Any] = {"diff": "", "node": None, "guilty": None}
        now = {name: outcome.details.get(name, blank) for name, blank in now.items()}
        now |= {name: getattr(mismatch, name) for name in ("kind", "message", "traceback", "error", "tolerance")}
        known = f", as the known finding {outcome.reason}" if outcome.status == KNOWN else ""
        print(f"It still fails{known}.\n\n{describe(replace(finding, **now))}")
        return 1
    if outcome.status != PASSED:
        print(printable(f"It couldn't be judged: {outcome.reason or outcome.status}."))
        return 3
    print(f"It passes now{'' if outcome.fired else ', and the pass leaves the graph alone'}.")
    return 0
