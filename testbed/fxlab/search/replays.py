"""What a search does first: it tries the accepted findings again, and those that earlier runs stored."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fxlab.findings import tally
from fxlab.findings.causes import Cause, cause_of
from fxlab.findings.entries import gave_the_same_values
from fxlab.findings.formats import Accepted
from fxlab.findings.records import Finding
from fxlab.findings.replaying import replayed, restored
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.table import DEFAULT, OPTIONAL
from fxlab.search.near_misses import plainer_cases
from fxlab.search.triage import Excuse
from fxlab.subjects.subject import Subject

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


def is_about(finding: Finding, subject: Subject) -> bool:
    """A finding from before passes had identities goes by the name."""
    identity = finding.replay.get("identity")
    return identity == subject.identity if identity else finding.subject == subject.name


def _shows_as_accepted(entry: Accepted, now: Cause, verdict: Verdict) -> bool:
    """An exception's line moves when the pass is edited."""
    then = Cause(entry.symptom.kind, entry.symptom.origin, [], [], severity=entry.symptom.severity)
    before, after = (replace(cause, origin=cause.origin.rstrip("0123456789")) for cause in (then, now))
    assert verdict.mismatch is not None
    return before.explains(after) and bool(entry.subject or gave_the_same_values(entry, verdict.mismatch.message))


def _could_show(entry: Accepted, case: Case) -> bool:
    """An entry may come from a check with more oracles, or on another device."""
    is_waived = entry.symptom.kind in {*DEFAULT, *OPTIONAL} - case.oracles
    return not is_waived and entry.device.partition(":")[0] == case.device.partition(":")[0]


def _try_near_misses(search: "Search", entry: Accepted, case: Case) -> None:
    """The pass was right on these when the finding was accepted, so that is no excuse for them."""
    accepted = search.memory.triage.accepted
    for digest, plainer in plainer_cases(search.plan, case) if entry.near_misses else ():
        if digest in entry.near_misses and search.judge(plainer).failed:
            cause = accepted.pop(entry.id)
            search.check(replace(plainer, ir=case.ir), is_suspect=True)
            accepted[entry.id] = cause


def replay_accepted(search: "Search") -> None:
    """The path that an accepted finding takes through the pass changes with every edit, so it is taken afresh.

    All are replayed before any failure is looked into, since another of them may account for it.
    """
    memory, shown, changed = search.memory, [], []
    memory.baseline_replayed = len(search.plan.accepted)
    for entry in search.plan.accepted:
        if not (case := _restored(search, f"the accepted finding {entry.id}", entry.ir, entry.replay)):
            continue
        tally.count(search.result, verdict := replayed(search.judge, case, entry.intermittent))
        cause = cause_of(case.program, verdict) if verdict.failed else None
        if cause and _shows_as_accepted(entry, cause, verdict):
            memory.triage.accepted[entry.id] = cause
            search.count_excused(Excuse(entry.id, accepted=True))
            shown.append((entry, case))
            continue
        changed += [(case, verdict)] * bool(cause)
        if (cause or verdict.status is Status.PASSED) and _could_show(entry, case):
            search.result.no_longer_shown.append(entry.id)
    for case, verdict in changed:
        search.investigate(case, verdict, is_suspect=True)
    for entry, case in shown:
        _try_near_misses(search, entry, case)
