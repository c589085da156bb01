"""Steps a search until its time is up. `check_pass`, the command, watching and the benchmarks all go through this."""

import time
from collections.abc import Iterator
from dataclasses import replace

from fxlab.errors import UsageError
from fxlab.findings import tally
from fxlab.findings.causes import without_repeats
from fxlab.findings.records import Result
from fxlab.findings.writing import finding_of
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.checker import Poisoned
from fxlab.search.loop import Search

_ADVICE = "`fxlab check --device cuda` replaces its workers, so it can shrink such a failure and go on"


def _step(search: Search) -> None:
    """An error in fxlab costs one program."""
    result, tried = search.result, search.result.tried
    try:
        search.step()
    except UsageError:
        raise
    except Exception as error:
        tally.note_error(result, error)
        if result.tried == tried:
            tally.count(result, Verdict(Status.SKIPPED, "an error in fxlab"))
        else:
            result.unreported += 1
    result.findings = without_repeats(result.findings)


def _report_poisoning(search: Search, case: Case, verdict: Verdict) -> None:
    """As it stands, since nothing can be run again. Its reproducer is still tried, in a new process."""
    plan, result = search.plan, search.result
    if not (verdict.failed or result.findings):
        raise UsageError(f"{verdict.reason or 'the GPU has failed'}, and this process can't go on. {_ADVICE}")
    result.notices.append(f"the check ended early, since this process can't use its GPU again. {_ADVICE}")
    tally.count(result, verdict)
    if verdict.failed:
        case = replace(case, ir=next((ir for ir in plan.irs if ir.sketch is case.ir), case.ir))
        finding = finding_of(plan.subject, lambda _: verdict, case, verdict, plan.options.seed, plan.replay_options)
        tally.add_finding(result, finding)


def drive(search: Search, seconds: float) -> Iterator[Result]:
    """Gives the result so far after each step, of which there is at least one. The caller may stop sooner."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            _step(search)
        except Poisoned as poisoned:
            _report_poisoning(search, *poisoned.args)
            yield search.result
            return
        yield search.result
        if time.monotonic() >= deadline and search.result.tried + search.result.sketched and not search.owed:
            return
