"""Whether a stored run's verdicts still hold, so that it may be carried on."""

from collections.abc import Iterator, Sequence

from fxlab.errors import UsageError
from fxlab.findings import listing
from fxlab.findings.formats import Report
from fxlab.findings.writing import versions
from fxlab.run.sources import digest_of
from fxlab.search.plan import Plan


def _changes(report: Report, plans: Sequence[Plan]) -> Iterator[str]:
    run, by_name = report.run, {plan.subject.name: plan for plan in plans}
    yield from (f"{file} has changed" for file, digest in run.sources.items() if digest_of(file) != digest)
    if run.sources and run.versions.get("torch") != versions()["torch"]:
        yield f"torch has changed from {run.versions.get('torch')}"
    for result in (result for result in report.subjects if result.subject in by_name):
        plan = by_name[result.subject]
        gone = result.accepted.keys() - {entry.id for entry in plan.accepted}
        yield from (f"{name} has been taken out of the baseline" for name in sorted(gone))
        # A report from before digests were kept has only the lines of the pass.
        if result.source and not run.sources:
            now = "\n".join(piece.text for piece in listing.excerpts(plan.subject.watched))
            yield from [f"{result.subject} has changed"] * any(piece.text not in now for piece in result.source)


def require_unchanged(report: Report, plans: Sequence[Plan]) -> None:
    if any(result.tried for result in report.subjects) and (change := next(_changes(report, plans), None)):
        raise UsageError(
            f"can't resume: {change} since the run began, so its verdicts no longer hold. Start a new run, which "
            "tries this one's findings first"
        )
