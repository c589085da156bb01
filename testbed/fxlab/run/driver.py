"""Steps a search until its time is up. `check_pass`, the command, watching and the benchmarks all go through this."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from fxlab import timing
from fxlab.errors import UsageError, first_line
from fxlab.findings import tally
from fxlab.findings.causes import without_repeats
from fxlab.findings.records import Result
from fxlab.findings.writing import finding_of
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.checker import Poisoned
from fxlab.search.loop import Search

GRACE = 10.0  # seconds past a budget, in which a failure may still be shrunk
_MOST_ERRORS_IN_A_ROW = 8
_ADVICE = "`fxlab check --device cuda` replaces its workers, so it can shrink such a failure and go on"


def _step(search: Search) -> None:
    """An error in fxlab costs one program, unless every program meets one."""
    result, record, tried = search.result, search.record, search.result.tried
    try:
        search.step()
        record.errors_in_a_row = 0
    except UsageError:
        raise
    except Exception as error:
        tally.note_error(result, error)
        if result.tried == tried:
            tally.count(result, Verdict(Status.SKIPPED, "an error in fxlab"))
        else:
            result.unreported += 1
        record.errors_in_a_row += 1
        if record.errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
            result.stopped = f"an error in fxlab repeats on every program ({first_line(error)})"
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


def drive(search: Search, seconds: float, left: float | None = None) -> Iterator[Result]:
    """Gives the result so far after each step, of which there is at least one. The caller may stop sooner.

    `left` is what remains of the check's budget, if `seconds` are only a part of that.
    """
    result, start = search.result, time.monotonic()
    end = start + (seconds if left is None else left)
    while True:
        # A failure on the user's own example is worth shrinking, however late it comes.
        timing.deadline.moment = (max(end, time.monotonic()) if search.owed else end) + GRACE
        try:
            _step(search)
        except Poisoned as poisoned:
            _report_poisoning(search, *poisoned.args)
            yield result
            return
        finally:
            timing.deadline.moment = math.inf
        yield result
        has_begun = result.tried + result.sketched and not search.owed
        if result.stopped or (has_begun and time.monotonic() >= start + seconds):
            return
