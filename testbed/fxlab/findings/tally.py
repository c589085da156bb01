"""Adding verdicts, findings and other results to a result."""

import traceback
from collections.abc import Iterable

from fxlab.errors import first_line
from fxlab.findings.listing import place_of
from fxlab.findings.records import Contribution, Finding, Moment, Result
from fxlab.judge.verdict import Status, Verdict

_MAX_REASONS = 50
_MAX_ERRORS = 10
_SUMMED = (
    "tried", "fired", "judged", "unstable", "outside_contract", "known", "seconds", "models", "unreported", "sketched",
    "opaque", "elements", "elements_judged", "less_accurate", "accepted", "failed", "outside_precondition",
    "exemptions", "fired_on_sketches",
)  # fmt: skip


def add_seconds(result: Result, seconds: dict[str, float]) -> None:
    for stage, spent in seconds.items():
        result.seconds[stage] += spent


def count(result: Result, verdict: Verdict) -> None:
    result.tried += 1
    add_seconds(result, verdict.seconds)
    if exemption := verdict.exemption or (verdict.mismatch and verdict.mismatch.exemption):
        result.exemptions[exemption] += 1
    if verdict.status in (Status.SKIPPED, Status.CAPTURE):
        reasons = result.skipped if verdict.status is Status.SKIPPED else result.blamed_on_capture
        reasons[verdict.reason] += 1
        return
    if verdict.mismatch is None:  # a failure ends the comparison early
        result.elements += verdict.elements
        result.elements_judged += verdict.elements_judged
        result.less_accurate += verdict.less_accurate
    if verdict.status is Status.UNSTABLE:
        result.unstable += 1
        return
    result.judged += 1
    if verdict.outside_precondition and not verdict.failed:
        result.outside_precondition += verdict.fired or verdict.opaque
    elif not exemption:
        result.fired += verdict.fired
        result.failed += verdict.failed
        result.opaque += verdict.opaque and not verdict.fired
    result.outside_contract += verdict.status is Status.OUTSIDE or bool(exemption)


def add_finding(result: Result, finding: Finding) -> None:
    findings = result.outside if finding.needs else result.findings
    findings.append(finding)
    findings.sort(key=lambda found: found.cause.severity)


def is_reported(result: Result, finding: Finding) -> bool:
    findings = result.outside if finding.needs else result.findings
    return any(known.id == finding.id or known.cause.is_repeated_by(finding.cause) for known in findings)


def note_moment(result: Result, seconds: float) -> None:
    """Only changes are kept, so a long run's history stays short."""
    last = result.history[-1] if result.history else Moment(0.0, 0, 0)
    if (last.findings, last.reached) != (len(result.findings), result.reached):
        result.history.append(Moment(round(seconds, 2), len(result.findings), result.reached))


def note_error(result: Result, error: BaseException) -> None:
    """Records an error in fxlab itself."""
    result.errors.setdefault(first_line(error), "".join(traceback.format_exception(error))[-8000:])


def _add(total: object, part: object, names: Iterable[str]) -> None:
    for name in names:
        setattr(total, name, getattr(total, name) + getattr(part, name))


def merge(result: Result, part: Result) -> None:
    """Adds all but the findings."""
    if part.scope.ir:
        result.scope = result.scope.merged(part.scope) if result.scope.ir else part.scope
    _add(result, part, _SUMMED)
    _add(result.controls, part.controls, vars(part.controls))
    for source, contribution in part.sources.items():
        _add(result.sources.setdefault(source, Contribution()), contribution, vars(contribution))
    for name in ("no_longer_shown", "notices", "guessed", "lost_rewrites"):
        setattr(result, name, list(dict.fromkeys(getattr(result, name) + getattr(part, name))))
    result.ir, result.frontier = part.ir or result.ir, part.frontier or result.frontier
    result.stopped = part.stopped or result.stopped
    result.errors = dict(list((part.errors | result.errors).items())[-_MAX_ERRORS:])
    for mine, theirs in ((result.skipped, part.skipped), (result.blamed_on_capture, part.blamed_on_capture)):
        for reason, number in theirs.items():
            mine[reason if reason in mine or len(mine) < _MAX_REASONS else "other reasons"] += number
    if part.lines:
        still = set(map(place_of, (result if result.lines else part).unreached))
        result.unreached = [line for line in part.unreached if place_of(line) in still]
        result.lines, result.source = part.lines, part.source
