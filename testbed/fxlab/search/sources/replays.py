"""What a search does first: it tries the accepted findings again, and those that earlier runs stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fxlab.findings import tally
from fxlab.findings.causes import Cause, cause_of
from fxlab.findings.entries import gave_the_same_values
from fxlab.findings.formats import Accepted
from fxlab.findings.records import Finding
from fxlab.findings.replaying import replayed, restored
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.table import DEFAULT, OPTIONAL
from fxlab.search.checker import Checker
from fxlab.search.near_misses import plainer_cases
from fxlab.search.plan import Plan
from fxlab.search.source import Opening
from fxlab.search.triage import Excuse


def _restored(checker: Checker, name: str, ir: str, replay: dict[str, Any]) -> Case | None:
    plan = checker.plan
    checker.record.irs.fired.add(ir)
    try:
        return restored(replay, partial(plan.case, ir=plan.ir_named(ir) or plan.irs[0]))
    except ValueError as error:
        checker.result.notices.append(f"passed over {name}: {error}")
        return None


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


def _try_near_misses(checker: Checker, entry: Accepted, case: Case) -> None:
    """The pass was right on these when the finding was accepted, so that is no excuse for them."""
    accepted = checker.triage.accepted
    for digest, plainer in plainer_cases(checker.plan, case) if entry.near_misses else ():
        if digest in entry.near_misses and checker.judge(plainer).failed:
            cause = accepted.pop(entry.id)
            checker.check(replace(plainer, ir=case.ir), is_suspect=True)
            accepted[entry.id] = cause


def _replay_accepted(checker: Checker) -> None:
    """The path that an accepted finding takes through the pass changes with every edit, so it is taken afresh.

    All are replayed before any failure is looked into, since another of them may account for it.
    """
    shown, changed = [], []
    for entry in checker.plan.accepted:
        if not (case := _restored(checker, f"the accepted finding {entry.id}", entry.ir, entry.replay)):
            continue
        tally.count(checker.result, verdict := replayed(checker.judge, case, entry.intermittent))
        cause = cause_of(case.program, verdict) if verdict.failed else None
        if cause and _shows_as_accepted(entry, cause, verdict):
            checker.triage.accepted[entry.id] = cause
            checker.count_excused(Excuse(entry.id, accepted=True))
            shown.append((entry, case))
            continue
        changed += [(case, verdict)] * bool(cause)
        if (cause or verdict.status is Status.PASSED) and _could_show(entry, case):
            checker.result.no_longer_shown.append(entry.id)
    for case, verdict in changed:
        checker.investigate(case, verdict, is_suspect=True)
    for entry, case in shown:
        _try_near_misses(checker, entry, case)


@dataclass
class Baseline(Opening):
    is_done: bool = False

    def owed(self, plan: Plan) -> int:
        return bool(plan.accepted) and not self.is_done

    def step(self, checker: Checker) -> None:
        self.is_done = True
        _replay_accepted(checker)


@dataclass
class Stored(Opening):
    waiting: list[Finding] = field(default_factory=list)

    def start(self, plan: Plan, earlier: Sequence[Finding], is_first: bool) -> None:
        def is_about_it(found: Finding) -> bool:
            """A finding from before passes had identities goes by the name."""
            identity = found.replay.get("identity")
            return identity == plan.subject.identity if identity else found.subject == plan.subject.name

        # A finding on the user's own example holds only while that is still given, and then it is judged anyway.
        usable = (found for found in earlier if plan.ir_named(found.ir) and not found.replay.get("strict"))
        self.waiting = list(filter(is_about_it, usable))

    def remaining(self, plan: Plan, position: int) -> int:
        return len(self.waiting)

    def step(self, checker: Checker) -> None:
        found = self.waiting.pop(0)
        case = _restored(checker, f"the stored finding {found.path.removesuffix('.py')}.json", found.ir, found.replay)
        # The user may have answered a finding by ruling its kind of program out.
        if case and checker.plan.settings.allows(case.program):
            checker.check(case, found.intermittent, is_suspect=True)
