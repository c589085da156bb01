"""The search: draw a program, judge it, learn from the verdict, and shrink it if it failed."""

import linecache
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fxgen import Program
from fxlab import timing
from fxlab.findings import tally
from fxlab.findings.causes import Cause, cause_of
from fxlab.findings.pipeline import as_the_pipeline_meets_it
from fxlab.findings.records import Finding, Result
from fxlab.findings.replaying import Judge, replayed
from fxlab.findings.shrinking import shrunk
from fxlab.findings.writing import finding_of
from fxlab.irs.ir import IR, is_symbolic
from fxlab.irs.whole import to_keep_for
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.scripts import clean_room
from fxlab.search.chooser import Chooser
from fxlab.search.controls import Sampler, control
from fxlab.search.corpus import Entry
from fxlab.search.near_misses import near_misses
from fxlab.search.own_examples import judge_as_given
from fxlab.search.parts import is_on
from fxlab.search.plan import Plan
from fxlab.search.replays import is_about, replay_accepted, replay_stored
from fxlab.search.scoping import covered_by, scope_of
from fxlab.search.scouting import Scout
from fxlab.search.triage import Excuse, Triage, require_that_it_runs
from fxlab.subjects.purpose import lines_of

_FAIR_TRY = 600  # sketches, after which a pass that has fired on none probably can't
_SOON = 40  # sketches


@dataclass
class Memory:
    """What a search has learnt. It holds nothing of the subject's, so it can be sent to another process."""

    real: Chooser
    sketched: Chooser
    stored: list[Finding]  # from earlier runs, to try before anything else
    given: int  # how many of the real models, or of the user's examples, have been dealt with
    scout: Scout = field(default_factory=Scout)
    triage: Triage = field(default_factory=Triage)
    baseline_replayed: int = 0
    whole: set[str] = field(default_factory=set)  # overloads that the pass looks for, and a capture would take apart
    sampler: Sampler = field(default_factory=Sampler)
    as_given: int = 0  # how many of the user's examples have been judged so
    told: list[str] = field(default_factory=list)  # a line about each of those


def new_memory(plan: Plan, earlier: Sequence[Finding] = (), number: int = 0, position: int = 0) -> Memory:
    """For a subject's `number`th sequence of programs, from `position` on."""
    seed = sequence_name(plan, number)
    stored = [found for found in earlier if is_about(found, plan.subject) and plan.ir_named(found.ir)]
    # A finding on the user's own example holds only while that is still given, and then it is judged anyway.
    stored = [found for found in stored if not found.replay.get("strict")]
    given, as_given = (len(plan.given_programs), len(plan.as_given)) if number or position else (0, 0)
    choosers = Chooser(seed, position), Chooser(f"{seed}/sketches from {position}")
    return Memory(*choosers, stored, given, as_given=as_given)


def sequence_name(plan: Plan, number: int) -> str:
    return f"{plan.options.seed}/{plan.subject.name}/{number}"


class Search:
    def __init__(self, plan: Plan, memory: Memory, judge: Judge | None = None) -> None:
        """`judge` stands in for the subject's own, to run each case in another process."""
        self.plan, self.memory, self._judge = plan, memory, judge or plan.subject.judge
        self.result = Result(plan.subject.name, min_fired=plan.options.min_fired, ir=plan.ir_names)
        self._reached: set[tuple[str, int]] = set()
        self._covered: set[str] = set()

    @property
    def owes_examples(self) -> bool:
        """Whether some of the user's own have yet to be judged, which no budget may cut short."""
        return self.memory.as_given < len(self.plan.as_given)

    def step(self) -> None:
        memory = self.memory
        if memory.baseline_replayed < len(self.plan.accepted):
            replay_accepted(self)
        elif self.owes_examples:
            memory.as_given += 1
            judge_as_given(self, memory.as_given - 1)
        elif memory.stored:
            replay_stored(self, memory.stored.pop(0))
        elif memory.scout.due > 0 and (sketch := self.plan.sketch_of(self._next_ir())):
            self._screen(sketch)
        else:
            self.check(self._next_case())
            memory.scout.after_real(self._sketches_wanted())

    def finish(self) -> Result:
        """Adds the scope, the lines of the pass that no program reached, and how far one that never fired got."""
        self.result.scope = scope_of(self.plan, self._covered, list(self.memory.told))
        if self._reached and (lines := lines_of(self.plan.subject.watched)):
            self.result.lines = len(lines)
            self.result.unreached = [_spelled(*line) for line in sorted(lines - self._reached)]
        if not self.memory.real.corpus.recent:
            frontiers = [chooser.director.frontier for chooser in (self.memory.sketched, self.memory.real)]
            self.result.frontier = max(frontiers, key=lambda frontier: frontier.progress).how_far(self.plan)
        return self.result

    def judge(self, case: Case) -> Verdict:
        verdict = self._judge(case)
        self._reached |= verdict.lines
        self.memory.whole |= to_keep_for(verdict.edge_operators)
        return verdict

    def _next_ir(self) -> IR:
        return self.plan.irs[self.memory.real.count % len(self.plan.irs)]

    def _draw(self, chooser: Chooser, ir: IR, *scouted: Any) -> Case:
        with timing.timed("testbed"):
            program = chooser.next(self.plan, ir, *scouted)
        tally.add_seconds(self.result, timing.collect())
        return self._case(program, ir, chooser.count)

    def _case(self, program: Program, ir: IR, seed: int) -> Case:
        return replace(self.plan.case(program, ir, seed), whole=tuple(sorted(self.memory.whole)) if ir.keeps else ())

    def _next_case(self) -> Case:
        plan, memory = self.plan, self.memory
        # Real models are slow to capture, so they are spread among the first generated programs.
        if memory.given < len(plan.given_programs) and memory.real.count >= 2 * memory.given:
            name, program = plan.given_programs[memory.given]
            memory.given += 1
            self.result.models += [name] * bool(name)
            is_own = memory.given <= len(plan.own_programs)
            return plan.strict_case(plan.own_programs[memory.given - 1]) if is_own else plan.case(program, plan.irs[0])
        # Sketches see to the revisits, if the pass fires on those.
        revisit = None if memory.sketched.corpus.recent else self._revisit(memory.real, self._next_ir())
        return revisit or self._draw(memory.real, self._next_ir(), memory.sketched.corpus)

    def _sketches_wanted(self) -> int:
        plan, memory, ir = self.plan, self.memory, self._next_ir()
        if not (plan.steered and plan.sketch_of(ir) and is_on("sketches")):
            return 0
        # A sketch has fixed sizes and no checks, which may be all that the pass looks at.
        lacking = plan.aim.minds_checks or bool(memory.real.corpus.recent) or memory.sketched.count > _FAIR_TRY
        return ir.sketches_a_capture // (8 if lacking and not memory.sketched.corpus.recent else 1)

    def _screen(self, sketch: IR) -> None:
        """Tries one program on a sketch, and on the real capture if that fails."""
        memory = self.memory
        memory.scout.due -= 1
        had_fired = bool(memory.sketched.corpus.recent)
        case = self._revisit(memory.sketched, sketch) or self._draw(memory.sketched, sketch)
        if is_symbolic(case.program) or (memory.sketched.is_repeat and not case.earlier):
            return
        verdict, real = self.judge(case), replace(case, ir=self._next_ir())
        self.result.sketched += 1
        tally.add_seconds(self.result, verdict.seconds)
        memory.scout.after_sketch(verdict.seconds.get("pass", 0), real.ir.cost / 1000)
        if not case.earlier:
            memory.sketched.learn(self.plan, sketch, case.program, verdict)
        if verdict.status is Status.PASSED and verdict.fired:
            memory.scout.vindicated()
            # A short budget must not end before a real capture has shown that the pass fires.
            if not (had_fired or memory.real.corpus.recent):
                memory.scout.due = min(memory.scout.due, _SOON)
        if verdict.failed:
            self._confirm(case, real, verdict)

    def _confirm(self, sketched: Case, real: Case, of_sketch: Verdict) -> None:
        scout, triage = self.memory.scout, self.memory.triage
        failure = cause_of(real.program, of_sketch).appearance, frozenset(step.op for step in real.program.steps)
        if triage.is_repeat(real, of_sketch):
            if triage.deserves_a_second_look(real, of_sketch):
                sketched, of_sketch = shrunk(self.judge, sketched, of_sketch, self.plan.settings, None)
                if triage.is_new(cause_of(sketched.program, of_sketch)):
                    self.check(replace(sketched, ir=real.ir), is_suspect=True)
        elif not scout.is_worth_a_capture(failure):
            scout.misled(failure)
        elif triage.is_due(real, of_sketch, triage.excuse(self.plan, real, of_sketch), peeking=True):
            scout.due = 0
            if not self.check(real).failed:
                scout.misled(failure)

    def _revisit(self, chooser: Chooser, ir: IR) -> Case | None:
        """A program on which the pass fired, with its graph as earlier passes would leave it."""
        if not chooser.revisits or ir.hosted:
            return None
        program, way = chooser.revisits.pop()
        return replace(self._case(program, ir, chooser.count), earlier=way)

    def counted(self, case: Case, verdict: Verdict) -> Verdict:
        tally.count(self.result, verdict)
        if verdict.counts_towards_a_green:
            self._covered |= covered_by(self.plan, case)
        control(self, case, verdict)
        return verdict

    def check(self, case: Case, intermittent: str = "", is_suspect: bool = False) -> Verdict:
        """`is_suspect` says that a failure must be looked into, even if it passes for a repeat."""
        triage = self.memory.triage
        verdict = self.counted(case, replayed(self.judge, case, intermittent))
        if not case.earlier:
            self.memory.real.learn(self.plan, case.ir, case.program, verdict)
        if verdict.failed and not triage.is_repeat(case, verdict):
            self.investigate(case, verdict, is_suspect or case.strict)
        elif verdict.failed and (is_suspect or (case.ir.is_cheap and triage.deserves_a_second_look(case, verdict))):
            self.investigate(case, verdict, is_suspect=True)
        return verdict

    def investigate(self, case: Case, verdict: Verdict, is_suspect: bool = False) -> None:
        plan, memory, triage = self.plan, self.memory, self.memory.triage
        excuse = triage.excuse(plan, case, verdict)
        if is_suspect or triage.is_due(case, verdict, excuse):
            if not excuse:
                require_that_it_runs(plan, self.judge, case, verdict)
                clean_room.started()
            unshrunk = case, verdict
            case, verdict, excuse = triage.sort(plan, self.judge, case, verdict, excuse)
            cause = cause_of(case.program, verdict)
            for chooser in (memory.real, memory.sketched):
                chooser.avoid(case.program, cause.severity)
            if cause.severity > Severity.SILENT and not excuse:
                self._sweep_failure(case)
            if triage.is_new(cause) and not excuse:
                case, verdict = as_the_pipeline_meets_it(plan.subject, self.judge, [(case, verdict), unshrunk])
                self._add_finding(case, verdict, cause)
        if excuse:
            self.count_excused(excuse)

    def _add_finding(self, case: Case, verdict: Verdict, shrunk_to: Cause) -> None:
        plan, triage = self.plan, self.memory.triage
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

    def _sweep_failure(self, case: Case) -> None:
        """Where a rewrite raises on one size, it is often silently wrong on another."""
        sketch = self.plan.sketch_of(case.ir) if is_on("sketches") and not is_symbolic(case.program) else None
        chooser = self.memory.sketched if sketch else self.memory.real
        chooser.director.sweep(self.plan, sketch or case.ir, Entry(case.program, True, frozenset()), raises=True)

    def count_excused(self, excuse: Excuse) -> None:
        (self.result.accepted if excuse.accepted else self.result.known)[excuse.name] += 1


def _spelled(file: str, line: int) -> str:
    near = file.removeprefix(os.getcwd() + os.sep)
    return f"{near}:{line}: {linecache.getline(file, line).strip()}"
