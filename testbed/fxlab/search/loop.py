"""The search: draw a program, judge it, and learn from the verdict. Most programs are only screened on a sketch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fxlab import timing
from fxlab.findings import tally
from fxlab.findings.records import Finding, Result
from fxlab.findings.replaying import Judge
from fxlab.irs.ir import IR, is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.search.checker import Checker, CheckRecord
from fxlab.search.contributions import credited
from fxlab.search.plan import Plan
from fxlab.search.scheduler import Scheduler, sources_of
from fxlab.search.screening import Screening, sketch_for
from fxlab.search.source import Candidate, Opening, Turn
from fxlab.search.state import State


@dataclass
class Memory:
    """What a search has learnt. It holds nothing of the subject's, so it can be sent to another process."""

    real: Scheduler
    sketched: Scheduler
    screening: Screening = field(default_factory=Screening)
    record: CheckRecord = field(default_factory=CheckRecord)

    @property
    def openings(self) -> list[Opening]:
        return [source for source in self.real.sources if isinstance(source, Opening)]


def sequence_name(plan: Plan, number: int) -> str:
    return f"{plan.options.seed}/{plan.subject.name}/{number}"


def new_memory(plan: Plan, earlier: Sequence[Finding] = (), number: int = 0, position: int = 0) -> Memory:
    """For a subject's `number`th sequence of programs, from `position` on."""
    seed, has_sketches = sequence_name(plan, number), bool(sketch_for(plan, plan.irs[0]))
    real = Scheduler(seed, sources_of(plan), State(position, has_sketches))
    memory = Memory(real, Scheduler(f"{seed}/sketches from {position}", sources_of(plan), State(0, has_sketches)))
    for opening in memory.openings:
        opening.start(plan, earlier, is_first=not (number or position))
    return memory


class Search(Checker):
    def __init__(self, plan: Plan, memory: Memory, judge: Judge | None = None) -> None:
        super().__init__(plan, memory.record, judge)
        self.memory = memory
        self._drawn: tuple[Turn, Candidate] | None = None  # for the real capture that is being checked

    @property
    def owed(self) -> int:
        """The steps that no budget may cut short."""
        return sum(opening.owed(self.plan) for opening in self.memory.openings)

    @property
    def due(self) -> list[Opening]:
        return [opening for opening in self.memory.openings if opening.remaining(self.plan, self.memory.real.state)]

    def step(self) -> None:
        plan, memory, self._drawn = self.plan, self.memory, None
        ir = plan.irs[memory.real.state.count % len(plan.irs)]
        with credited(self) as origins:
            if due := self.due:
                origins.append(due[0].name)
                due[0].step(self)
            elif memory.screening.due > 0 and (sketch := sketch_for(plan, ir)):
                memory.screening.due -= 1
                self._try(memory.sketched, memory.sketched.turn(plan, sketch), ir, origins)
            else:
                self._try(memory.real, memory.real.turn(plan, ir, memory.sketched.state.corpus), ir, origins)
                following = plan.irs[memory.real.state.count % len(plan.irs)]
                memory.screening.after_real(plan, following, memory.real.state, memory.sketched.state)

    def _try(self, scheduler: Scheduler, turn: Turn, real: IR, origins: list[str]) -> None:
        """One program. If it is only screened, it counts for nothing until a real capture fails on it too."""
        with timing.timed("testbed"):
            candidate = scheduler.next(turn)
        tally.add_seconds(self.result, timing.collect())
        if candidate is None and not turn.ir.screens:
            tally.count(self.result, Verdict(Status.SKIPPED, "no source has a program"))
        if candidate is None or (not turn.ir.symbolic and turn.ir.screens and is_symbolic(candidate.program)):
            return
        origins += [part.origin for part in candidate.parts or [candidate]]
        case = replace(self.case(candidate.program, turn.ir, turn.state.count), **candidate.changes)
        verdict = self.judge(case if turn.is_watched else replace(case, watched=False))
        candidate = replace(candidate, program=case.program)
        if not (turn.ir.screens or verdict.screened):
            self._drawn = turn, candidate
            self.conclude(case, verdict)
            return
        self.result.sketched += 1
        tally.add_seconds(self.result, verdict.seconds)
        self.memory.screening.after_sketch(verdict, real, turn.has_fired or bool(self.memory.real.state.corpus.recent))
        if not case.earlier:
            scheduler.observe(turn, candidate, verdict)
        if verdict.failed:
            self.memory.screening.confirm(self, case, replace(case, ir=real), verdict)

    def learn(self, case: Case, verdict: Verdict) -> None:
        real, drawn, self._drawn = self.memory.real, self._drawn, None
        turn, candidate = drawn or (real.turn(self.plan, case.ir), Candidate(case.program))
        if not case.earlier:
            real.observe(turn, candidate, verdict)

    def learn_failure(self, shrunk: Case, severity: Severity, is_excused: bool) -> None:
        for scheduler, ir in (self.memory.real, shrunk.ir), (self.memory.sketched, sketch_for(self.plan, shrunk.ir)):
            for source in scheduler.sources if ir else ():
                source.observe_failure(scheduler.turn(self.plan, ir or shrunk.ir), shrunk.program, severity, is_excused)

    def finish(self) -> Result:
        if not self.memory.real.state.corpus.recent:
            _, self.result.frontier = max(self.memory.sketched.state.progress, self.memory.real.state.progress)
        return super().finish()
