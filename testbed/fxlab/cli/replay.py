"""`fxlab replay`: one stored finding, against the subject as it is now."""

from dataclasses import replace

from fxlab.engine.batch import stored_request
from fxlab.engine.job import Job, isolation_for
from fxlab.engine.outcome import PASSED
from fxlab.engine.plan import plans
from fxlab.engine.results import Finding
from fxlab.engine.sandbox import Sandbox
from fxlab.errors import UsageError
from fxlab.reporting.text import describe, printable


def run_replay(finding: Finding, subject: str | None) -> int:
    try:
        options, request = finding.replay, stored_request(0, finding)
        subject, ir = subject or options["subject"], options["ir"] or (None if finding.ir == "eager" else finding.ir)
        oracles = {"allow": tuple(options["allow"]), "also": tuple(options["also"])}
        limits = {"timeout": options["timeout"], "memory": options["memory"]}
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"the finding is damaged or too new: {error}") from error
    if subject is None:
        raise UsageError(f"{finding.subject} has no importable name; give one with --subject, or run {finding.path}")
    if ir == "custom":
        raise UsageError(f"the finding's capture step has no importable name; run {finding.path} instead")
    job = Job((subject,), ir, finding.device, isolation=isolation_for(finding.device), **oracles, **limits)
    if reason := plans(job)[0].skipped:
        raise UsageError(f"{subject} can't run here: {reason}")
    sandbox = Sandbox(job)
    try:
        outcome = sandbox.run(replace(request, explain=True))
    finally:
        sandbox.close()
    if (mismatch := outcome.mismatch) is not None:
        details = {"diff": "", "node": None, "guilty": None}
        details = {name: outcome.details.get(name, blank) for name, blank in details.items()}
        now = {"kind": mismatch.kind, "message": mismatch.message, "traceback": mismatch.traceback}
        print(f"It still fails.\n\n{describe(replace(finding, **now, **details))}")  # type: ignore[arg-type]
        return 1
    if outcome.status != PASSED:
        print(printable(f"It couldn't be judged: {outcome.reason or outcome.status}."))
        return 3
    print(f"It passes now{'' if outcome.fired else ', and the pass leaves the graph alone'}.")
    return 0
