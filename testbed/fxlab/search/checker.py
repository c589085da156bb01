"""Judges the cases of one check, counts their verdicts, and turns their failures into findings."""

import linecache
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fxgen import Program
from fxlab.findings import tally
from fxlab.findings.causes import Cause, cause_of
from fxlab.findings.pipeline import as_the_pipeline_meets_it
from fxlab.findings.records import Result
from fxlab.findings.replaying import Judge, replayed
from fxlab.findings.writing import finding_of
from fxlab.irs.ir import IR
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.plugins import to_keep_for
from fxlab.search.controls import Sampler, control
from fxlab.search.ir_choice import IRChoice
from fxlab.search.near_misses import near_misses
from fxlab.search.plan import Plan
from fxlab.search.scoping import covered_by, scope_of
from fxlab.search.triage import Excuse, Triage, require_that_it_runs
from fxlab.subjects.purpose import lines_of

MISFIT = "the pass raises, on an IR that may not be its own"


@dataclass
class CheckRecord:
    """What a checker carries from one batch to the next."""

    triage: Triage = field(default_factory=Triage)
    sampler: Sampler = field(default_factory=Sampler)
    irs: IRChoice = field(default_factory=IRChoice)
    reached: set[tuple[str, int]] = field(default_factory=set)  # lines of the pass
    whole: set[str] = field(default_factory=set)  # overloads that the pass looks for, and a capture would take apart
    firings: int = 0  # in all batches, so that where one ends changes nothing
    errors_in_a_row: int = 0  # steps that met one in fxlab
    told: list[str] = field(default_factory=list)  # a line about each of the user's examples


class Poisoned(BaseException):
    """The process can't use its GPU again. This passes every handler of errors on its way out of the search."""


class Checker:
    def __init__(self, plan: Plan, record: CheckRecord, judge: Judge | None = None) -> None:
        """`judge` stands in for the subject's own, to run each case in another process."""
        self.plan, self.record, self.triage, self._judge = plan, record, record.triage, judge
        self.result = Result(plan.subject.name, min_fired=plan.options.min_fired, ir=plan.ir_names)
        self._covered: set[str] = set()
        self.before_judging: Callable[[Case], None] = lambda case: None

    def learn(self, case: Case, verdict: Verdict) -> None:
        """Is told each verdict that `check` comes to."""

    def learn_failure(self, shrunk: Case, severity: Severity, is_excused: bool) -> None:
        """Is told each failure that has been shrunk."""

    def finish(self) -> Result:
        """Adds the scope, and the lines of the pass that no program reached."""
        self.result.scope = scope_of(self.plan, self._covered, list(self.record.told))
        if self.plan.irs_are_guesses and self.record.irs.fired:
            self.result.ir = self.result.scope.ir = ", ".join(ir.name for ir in self.irs)
        self.result.guessed = [ir.name for ir in self.plan.irs] * self.plan.irs_are_guesses
        if self.record.reached and (lines := lines_of(self.plan.subject.watched)):
            self.result.lines = len(lines)
            self.result.unreached = [_spelled(*line) for line in sorted(lines - self.record.reached)]
        return self.result

    def judge(self, case: Case) -> Verdict:
        self.before_judging(case)
        verdict = (self._judge or self.plan.subject.judge)(case)
        if verdict.poisoned and not self._judge:
            raise Poisoned(case, verdict)
        self.record.reached |= verdict.lines
        self.record.whole |= to_keep_for(verdict.dialect_operators)
        if self.plan.irs_are_guesses and self.record.irs.is_misfit(self.plan, self.real(case.ir), verdict):
            return replace(verdict, status=Status.SKIPPED, reason=MISFIT, mismatch=None, fired=False)
        return verdict

    def real(self, ir: IR) -> IR:
        """The IR that this one is, or is a sketch of."""
        return next((real for real in self.plan.irs if real.sketch is ir), ir)

    @property
    def irs(self) -> Sequence[IR]:
        """Those that the user's examples are judged on."""
        return self.record.irs.kept(self.plan) if self.plan.irs_are_guesses else self.plan.irs[:1]

    def case(self, program: Program, ir: IR, seed: int) -> Case:
        return replace(self.plan.case(program, ir, seed), whole=tuple(sorted(self.record.whole)) if ir.keeps else ())

    def counted(self, case: Case, verdict: Verdict) -> Verdict:
        if verdict.reason == MISFIT:
            return verdict
        before = self.result.fired
        tally.count(self.result, verdict)
        self.record.firings += self.result.fired - before
        if verdict.counts_towards_a_green:
            self._covered |= covered_by(self.plan, case)
        control(self.plan, self.triage, self.judge, self.record.sampler, self.result, case, verdict)
        return verdict

    def check(self, case: Case, intermittent: str = "", is_suspect: bool = False) -> Verdict:
        """`is_suspect` says that a failure must be looked into, even if it passes for a repeat."""
        return self.conclude(case, replayed(self.judge, case, intermittent), is_suspect)

    def conclude(self, case: Case, verdict: Verdict, is_suspect: bool = False) -> Verdict:
        triage = self.triage
        self.counted(case, verdict)
        self.learn(case, verdict)
        if verdict.failed and not triage.is_repeat(case, verdict):
            self.investigate(case, verdict, is_suspect or case.strict)
        elif verdict.failed and (is_suspect or (case.ir.is_cheap and triage.deserves_a_second_look(case, verdict))):
            self.investigate(case, verdict, is_suspect=True)
        return verdict

    def investigate(self, case: Case, verdict: Verdict, is_suspect: bool = False) -> None:
        plan, triage = self.plan, self.triage
        excuse = triage.excuse(plan, case, verdict)
        if is_suspect or triage.is_due(case, verdict, excuse):
            if not excuse:
                require_that_it_runs(plan, self.judge, case, verdict)
            unshrunk = case, verdict
            case, verdict, excuse = triage.sort(plan, self.judge, case, verdict, excuse)
            cause = cause_of(case.program, verdict)
            self.learn_failure(case, Severity(cause.severity), bool(excuse))
            if triage.is_new(cause) and not excuse:
                case, verdict = as_the_pipeline_meets_it(plan.subject, self.judge, [(case, verdict), unshrunk])
                self._add_finding(case, verdict, cause)
        if excuse:
            self.count_excused(excuse)

    def _add_finding(self, case: Case, verdict: Verdict, shrunk_to: Cause) -> None:
        plan, triage = self.plan, self.triage
        # An exception that the pipeline prevents keeps its rank, so that it still accounts for its repeats.
        if cause_of(case.program, verdict).severity > shrunk_to.severity:
            self.result.outside_contract += 1
            self.result.exemptions["host-pipeline"] += 1
        finding = finding_of(plan.subject, self.judge, case, verdict, plan.options.seed, plan.replay_options)
        if shrunk_to.severity > Severity.SILENT:
            finding.cause.severity = min(finding.cause.severity, shrunk_to.severity)
        finding.cause.near_misses = near_misses(plan, self.judge, case, verdict)
        triage.reported.append(finding.cause)
        tally.add_finding(self.result, finding)

    def count_excused(self, excuse: Excuse) -> None:
        (self.result.accepted if excuse.accepted else self.result.known)[excuse.name] += 1


def _spelled(file: str, line: int) -> str:
    near = file.removeprefix(os.getcwd() + os.sep)
    return f"{near}:{line}: {linecache.getline(file, line).strip()}"
