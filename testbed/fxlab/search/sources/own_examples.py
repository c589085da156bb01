"""What a search does with each of the user's own examples, before it varies any: it judges it exactly as given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fxgen import Program
from fxgen.toolkit import ALL, is_large
from fxlab.errors import UsageError
from fxlab.findings import tally
from fxlab.findings.causes import cause_of
from fxlab.findings.records import Finding
from fxlab.findings.shrinking import shows_again
from fxlab.findings.writing import finding_on_an_example
from fxlab.irs.ir import IR
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.around import Around
from fxlab.search.checker import Checker
from fxlab.search.large_examples import a_part_fails
from fxlab.search.plan import Plan
from fxlab.search.source import Opening
from fxlab.search.triage import Excuse


def _can_be_shrunk(program: Program) -> bool:
    """Shrinking turns results into inputs, and no input can have a dtype such as complex64."""
    return all(kind.shape is None or kind.dtype in ALL for kind in program.types().values())


def _report(checker: Checker, around: Around, case: Case, verdict: Verdict) -> None:
    """On its imported program, if that fails alike: only a program can be shrunk, and be written as a script."""
    plan, triage = checker.plan, checker.triage
    if around.program is not None and is_large(around.program):
        if a_part_fails(checker, around.program, scaled=False):
            return None
    elif around.program is not None and _can_be_shrunk(around.program):
        imported = plan.strict_case(around.program, case.ir)
        if shows_again(imported, verdict, again := checker.judge(imported)):
            return checker.investigate(imported, again, is_suspect=True)
    explained = checker.judge(replace(case, explain=True))
    verdict = explained if explained.failed else verdict
    assert around.example is not None
    finding = finding_on_an_example(plan.subject, around.example, case, verdict, plan.options.seed)
    finding.replay |= plan.replay_options
    if any(entry.id == finding.id for entry in plan.options.accepted):
        return checker.count_excused(Excuse(finding.id, accepted=True))
    if triage.is_new(cause := cause_of(case.program, verdict)):
        triage.reported.append(cause)
        tally.add_finding(checker.result, finding)
    return None


def _cases(checker: Checker, number: int) -> list[Case]:
    """If the IR is a guess, one for each on which the pass fires. Failing that, it answers for the likeliest."""
    plan, example, irs = checker.plan, checker.plan.as_given[number].example, checker.record.irs
    assert example is not None

    def case_on(ir: IR) -> Case:
        return replace(plan.strict_case(Program(), ir), given=number, has_own_values=example.has_own_values)

    if plan.irs_are_guesses and not irs.fired:
        for ir in plan.irs:
            checker.judge(case_on(ir))
        irs.fired = irs.fired or {plan.irs[0].name}
    return list(map(case_on, checker.irs))


def _judge_as_given(checker: Checker, case: Case) -> None:
    assert case.given is not None
    around = checker.plan.as_given[case.given]
    verdict = checker.counted(case, checker.judge(case))
    told = f"judged as given, and the pass {'fired' if verdict.fired else 'left it alone'}"
    if verdict.failed:
        _report(checker, around, case, verdict)
    elif verdict.status is not Status.PASSED:
        told = f"not judged as given: {verdict.reason or 'rounding decides all of its results'}"
        if around.program is None and around.is_asked_for:
            raise UsageError(f"{around.label}: {around.trouble}; and it was {told}")
    elif verdict.opaque:
        told = "judged as given"
    checker.record.told.append("; ".join(filter(None, [f"{around.label}: {told}", around.changes])))


@dataclass
class AsGiven(Opening):
    judged: int = 0

    def start(self, plan: Plan, earlier: Sequence[Finding], is_first: bool) -> None:
        self.judged = 0 if is_first else len(plan.as_given)

    def owed(self, plan: Plan) -> int:
        return len(plan.as_given) - self.judged

    def step(self, checker: Checker) -> None:
        around, self.judged = checker.plan.as_given[self.judged], self.judged + 1
        if around.start is not None and is_large(around.start) and a_part_fails(checker, around.start):
            checker.record.told.append(f"{around.label}: a part of it fails, so the whole wasn't judged")
            return
        for case in _cases(checker, self.judged - 1):
            _judge_as_given(checker, case)
