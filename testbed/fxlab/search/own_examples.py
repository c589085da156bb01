"""What a search does with each of the user's own examples, before it varies any: it judges it exactly as given."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fxgen import Program
from fxgen.toolkit import ALL
from fxlab.errors import UsageError
from fxlab.findings import tally
from fxlab.findings.causes import cause_of
from fxlab.findings.shrinking import shows_again
from fxlab.findings.writing import finding_on_an_example
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.around import Around
from fxlab.search.triage import Excuse

if TYPE_CHECKING:
    from fxlab.search.loop import Search


def _can_be_shrunk(program: Program) -> bool:
    """Shrinking turns results into inputs, and no input can have a dtype such as complex64."""
    return all(kind.shape is None or kind.dtype in ALL for kind in program.types().values())


def _report(search: "Search", around: Around, case: Case, verdict: Verdict) -> None:
    """On its imported program, if that fails alike: only a program can be shrunk, and be written as a script."""
    plan, triage = search.plan, search.memory.triage
    if around.program is not None and _can_be_shrunk(around.program):
        imported = plan.strict_case(around.program)
        if shows_again(imported, verdict, again := search.judge(imported)):
            return search.investigate(imported, again, is_suspect=True)
    explained = search.judge(replace(case, explain=True))
    verdict = explained if explained.failed else verdict
    assert around.example is not None
    finding = finding_on_an_example(plan.subject, around.example, case, verdict, plan.options.seed)
    finding.replay |= plan.replay_options
    if any(entry.id == finding.id for entry in plan.options.accepted):
        return search.count_excused(Excuse(finding.id, accepted=True))
    if triage.is_new(cause := cause_of(case.program, verdict)):
        triage.reported.append(cause)
        tally.add_finding(search.result, finding)
    return None


def judge_as_given(search: "Search", number: int) -> None:
    """`number` counts among the examples of the plan's subject."""
    plan = search.plan
    around = plan.as_given[number]
    assert around.example is not None
    case = replace(plan.strict_case(Program()), given=number, has_own_values=around.example.has_own_values)
    verdict = search.counted(case, search.judge(case))
    told = f"judged as given, and the pass {'fired' if verdict.fired else 'left it alone'}"
    if verdict.failed:
        _report(search, around, case, verdict)
    elif verdict.status is not Status.PASSED:
        told = f"not judged as given: {verdict.reason or 'rounding decides all of its results'}"
        if around.program is None and around.is_asked_for:
            raise UsageError(f"{around.label}: {around.trouble}; and it was {told}")
    elif verdict.opaque:
        told = "judged as given"
    search.memory.told.append("; ".join(filter(None, [f"{around.label}: {told}", around.changes])))
