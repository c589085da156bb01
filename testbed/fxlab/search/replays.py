"""What a search does first: it tries the accepted findings again, and those that earlier runs stored."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fxlab.findings import tally
from fxlab.findings.causes import Cause, cause_of
from fxlab.findings.records import Finding
from fxlab.findings.replaying import replayed, restored
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status
from fxlab.search.triage import Excuse

if TYPE_CHECKING:
    from fxlab.search.loop import Search


def _restored(search: "Search", name: str, ir: str, replay: dict[str, Any]) -> Case | None:
    plan = search.plan
    try:
        return restored(replay, partial(plan.case, ir=plan.ir_named(ir) or plan.irs[0]))
    except ValueError as error:
        search.result.notices.append(f"passed over {name}: {error}")
        return None


def replay_stored(search: "Search", finding: Finding) -> None:
    case = _restored(search, f"the stored finding {finding.path.removesuffix('.py')}.json", finding.ir, finding.replay)
    # The user may have answered a finding by ruling its kind of program out.
    if case and search.plan.settings.allows(case.program):
        search.check(case, finding.intermittent, is_suspect=True)


def _looks_as_accepted(accepted: Cause, now: Cause) -> bool:
    """An exception's line moves when the pass is edited."""
    before, after = (replace(cause, origin=cause.origin.rstrip("0123456789")) for cause in (accepted, now))
    return before.explains(after)


def replay_accepted(search: "Search") -> None:
    """The path that an accepted finding takes through the pass changes with every edit, so it is taken afresh."""
    memory = search.memory
    entry = search.plan.accepted[memory.baseline_replayed]
    memory.baseline_replayed += 1
    if not (case := _restored(search, f"the accepted finding {entry.id}", entry.ir, entry.replay)):
        return
    tally.count(search.result, verdict := replayed(search.judge, case, entry.intermittent))
    cause = cause_of(case.program, verdict) if verdict.failed else None
    if cause and _looks_as_accepted(entry.cause, cause):
        memory.triage.accepted[entry.id] = cause
        search.count_excused(Excuse(entry.id, accepted=True))
    elif cause or verdict.status is Status.PASSED:
        search.result.no_longer_shown.append(entry.id)
        if cause:
            search.investigate(case, verdict)
