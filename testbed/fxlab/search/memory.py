"""What a search has learnt. It holds nothing of the subject's, so it can be sent to another process."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fxlab.findings.records import Finding
from fxlab.irs.ir import IR
from fxlab.search.checker import CheckRecord
from fxlab.search.plan import Plan
from fxlab.search.scheduler import Scheduler, sources_of
from fxlab.search.screening import Screening, sketch_for
from fxlab.search.source import Opening
from fxlab.search.state import SearchState


@dataclass
class Track:
    """The search on an IR and on its sketch. The IRs that a pass is known to take share their schedulers."""

    real: Scheduler
    sketched: Scheduler
    screening: Screening = field(default_factory=Screening)


@dataclass
class Memory:
    tracks: dict[str, Track]  # by the name of the IR
    record: CheckRecord = field(default_factory=CheckRecord)

    @property
    def first(self) -> Track:
        return next(iter(self.tracks.values()))

    def track_of(self, ir: IR) -> Track:
        return self.tracks.get(ir.name, self.first)

    @property
    def real_schedulers(self) -> list[Scheduler]:
        return list({track.real.seed: track.real for track in self.tracks.values()}.values())

    @property
    def openings(self) -> list[Opening]:
        return [source for source in self.first.real.sources if isinstance(source, Opening)]

    @property
    def position(self) -> int:
        return sum(scheduler.state.count for scheduler in self.real_schedulers)


def sequence_name(plan: Plan, number: int) -> str:
    return f"{plan.options.seed}/{plan.subject.name}/{number}"


def new_memory(plan: Plan, earlier: Sequence[Finding] = (), number: int = 0, position: int = 0) -> Memory:
    """For a subject's `number`th sequence of programs, from `position` on."""
    memory, seed = Memory({}), sequence_name(plan, number)
    for ir in plan.irs if plan.irs_are_guesses else plan.irs[:1]:
        has_sketches, later = bool(sketch_for(plan, ir)), f"/{ir.name} from {position}" * bool(memory.tracks)
        real = Scheduler(seed + later, sources_of(plan), SearchState(0 if later else position, has_sketches))
        sketched = Scheduler(f"{seed}{later}/sketches from {position}", sources_of(plan), SearchState(0, has_sketches))
        memory.tracks[ir.name] = Track(real, sketched)
    for ir in plan.irs:
        memory.tracks.setdefault(ir.name, Track(memory.first.real, memory.first.sketched))
    for opening in memory.openings:
        opening.start(plan, earlier, is_first=not (number or position))
    return memory
