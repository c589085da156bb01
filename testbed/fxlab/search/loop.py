"""The search: draw a program, judge it, and learn from the verdict. Most programs are only screened on a sketch."""

from dataclasses import replace

from fxlab import timing
from fxlab.findings import tally
from fxlab.findings.records import Result
from fxlab.findings.replaying import Judge
from fxlab.irs.ir import IR, is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.search.checker import Checker
from fxlab.search.contributions import credited
from fxlab.search.corpus import Entry
from fxlab.search.memory import Memory, new_memory
from fxlab.search.plan import Plan
from fxlab.search.scheduler import Scheduler
from fxlab.search.screening import sketch_for
from fxlab.search.source import Candidate, Opening, Turn

_COST_OF_A_PROGRAM = 80  # an export and its share of sketches, in the milliseconds that IRs give as their cost
_SCREENED_A_PROGRAM = 2


class Search(Checker):
    def __init__(self, plan: Plan, memory: Memory | None = None, judge: Judge | None = None) -> None:
        self.memory = memory or new_memory(plan)
        super().__init__(plan, self.memory.record, judge)
        self._drawn: tuple[Turn, Candidate] | None = None  # for the real capture that is being checked

    @property
    def owed(self) -> int:
        """The steps that no budget may cut short."""
        return sum(opening.owed(self.plan) for opening in self.memory.openings)

    @property
    def due(self) -> list[Opening]:
        return [opening for opening in self.memory.openings if opening.remaining(self.plan, self.memory.position)]

    @property
    def effort(self) -> float:
        """The work so far, in real programs that each have their usual share of sketches. The clock has no say."""
        result, irs = self.result, self.plan.irs
        if self.plan.irs_are_guesses and result.tried:
            return self.record.irs.spent.total() / _COST_OF_A_PROGRAM
        if all(ir.is_cheap for ir in irs):
            return result.tried + result.sketched / _SCREENED_A_PROGRAM
        return max(result.tried, sum(track.screening.rounds for track in self.memory.tracks.values()))

    def step(self) -> None:
        plan, track, self._drawn = self.plan, self.memory.track_of(ir := self.record.irs.next(self.plan)), None
        with credited(self) as origins:
            if due := self.due:
                origins.append(due[0].name)
                due[0].step(self)
            elif track.screening.due > 0 and (sketch := sketch_for(plan, ir)):
                self._try(track.sketched, track.sketched.turn(plan, sketch), ir, origins)
            else:
                self._try(track.real, track.real.turn(plan, ir, track.sketched.state.corpus), ir, origins)
                track.screening.after_real(plan, ir, track.real.state, track.sketched.state)

    def _try(self, scheduler: Scheduler, turn: Turn, real: IR, origins: list[str]) -> None:
        """One program. If it is only screened, it counts for nothing until a real capture fails on it too."""
        track = self.memory.track_of(real)
        self.record.irs.charge(real, turn.ir)
        turn.is_watched |= turn.ir is real and self.record.firings < self.result.min_fired  # only those firings count
        with timing.timed("testbed"):
            candidate = scheduler.next(turn)
        tally.add_seconds(self.result, timing.collect())
        if candidate is None and not turn.ir.screens:
            tally.count(self.result, Verdict(Status.SKIPPED, "no source has a program"))
        symbolic = candidate is not None and turn.ir.screens and is_symbolic(candidate.program)
        if candidate is None or (symbolic and not turn.takes_symbolic):
            track.screening.charge(real, None, symbolic=False)
            return
        turn.state.symbolic += symbolic
        origins += [part.origin for part in candidate.parts or [candidate]]
        case = replace(self.case(candidate.program, turn.ir, turn.state.count), **candidate.changes)
        verdict = self.judge(case if turn.is_watched else replace(case, watched=False))
        entry = Entry(case.program, verdict.fired, graph_size=verdict.graph_size)
        if verdict.screened and turn.state.corpus.is_bargain(entry):  # only a watched program is learnt from
            verdict = self.judge(case)
        candidate = replace(candidate, program=case.program)
        if not (turn.ir.screens or (verdict.screened and not verdict.failed)):
            self._drawn = turn, candidate
            self.conclude(case, verdict)
            return
        self.result.sketched += 1
        track.screening.charge(real, verdict, symbolic)
        self.result.fired_on_sketches += verdict.fired and verdict.status is Status.PASSED
        tally.add_seconds(self.result, verdict.seconds)
        track.screening.after_sketch(verdict, real, turn.has_fired or bool(track.real.state.corpus.recent))
        if not case.earlier:
            scheduler.observe(turn, candidate, verdict)
        if verdict.failed:
            track.screening.confirm(self, case, replace(case, ir=real), verdict)

    def learn(self, case: Case, verdict: Verdict) -> None:
        real, drawn, self._drawn = self.memory.track_of(case.ir).real, self._drawn, None
        turn, candidate = drawn or (real.turn(self.plan, case.ir), Candidate(case.program))
        if not case.earlier:
            real.observe(turn, candidate, verdict)

    def learn_failure(self, shrunk: Case, severity: Severity, is_excused: bool) -> None:
        track = self.memory.track_of(shrunk.ir)
        for scheduler, ir in (track.real, shrunk.ir), (track.sketched, sketch_for(self.plan, shrunk.ir)):
            for source in scheduler.sources if ir else ():
                source.observe_failure(scheduler.turn(self.plan, ir or shrunk.ir), shrunk.program, severity, is_excused)

    def finish(self) -> Result:
        tracks = self.memory.tracks.values()
        if not any(track.real.state.corpus.recent for track in tracks):
            _, self.result.frontier = max(
                each.state.progress for track in tracks for each in (track.real, track.sketched)
            )
        self.result.lost_rewrites = [note for track in tracks for note in track.real.state.notes]
        return super().finish()
