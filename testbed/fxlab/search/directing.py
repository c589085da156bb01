"""The programs that aren't left to chance: those of the frontier, of the sweeps, and of their edits stacked."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fxgen import Program
from fxgen.toolkit import Edit, sweep, sweep_of_sizes, with_telling_sizes
from fxlab.irs.ir import IR
from fxlab.judge.verdict import Status, Verdict
from fxlab.judge.wants import OPERATOR, stem
from fxlab.search.aim import rules_named
from fxlab.search.corpus import Entry, key_of
from fxlab.search.frontier import Frontier
from fxlab.search.parts import is_on
from fxlab.search.plan import Plan
from fxlab.search.stacking import Stacking
from fxlab.search.sweeps import Sweeps

_TRIES = 12  # for a program that can be built and is new
_IDLE_STEPS = 2  # a near miss is swept only if it has no more steps than this that the pass didn't match

_SINGLE_EDITS = 250  # after so many, the share of single edits has halved, and that of stacked ones is half grown

Source = Frontier | Sweeps | Stacking


def _share(sweeps: Sweeps, most: float, half_life: int = _SINGLE_EDITS) -> float:
    return most / (1 + sweeps.staleness / 8 + sweeps.made / half_life) if sweeps.waiting else 0


@dataclass
class Director:
    frontier: Frontier = field(default_factory=Frontier)
    towards: Sweeps = field(default_factory=Sweeps)  # of programs that nearly fired
    around: Sweeps = field(default_factory=Sweeps)  # of those that did
    resized: Sweeps = field(default_factory=Sweeps)  # of those that did as sketches, with symbolic sizes
    stacking: Stacking = field(default_factory=Stacking)
    roomier: list[Entry] = field(default_factory=list)  # swept programs on other sizes, to sweep too if they fire
    trying: Entry | None = None  # the one of those that is in the latest program
    cores_resized: set[int] = field(default_factory=set)
    wanted: tuple[str, ...] = ()  # rules for random programs to favour, going by the frontier
    edit: Edit | None = None  # if that made the latest program from one that fired

    def sweep(self, plan: Plan, ir: IR, entry: Entry, raises: bool = False, head_start: float = 0) -> None:
        if is_on("sweeps") and entry.program.steps:
            sweeps, settings = self.around if entry.fired else self.towards, plan.settings_for(ir)
            sweeps.add(entry.program, sweep(entry.program, settings, entry.sites), raises, head_start)
            passed = entry.fired and not raises
            if passed and (roomier := with_telling_sizes(entry.program, settings, random.Random(0))):
                self.roomier.append(Entry(roomier, True, entry.sites))

    def sweep_sizes(self, plan: Plan, cores: Iterable[Entry]) -> None:
        for entry in cores if is_on("sweeps") else ():
            if (key := key_of(entry.program)) not in self.cores_resized:
                self.cores_resized.add(key)
                self.resized.add(entry.program, sweep_of_sizes(entry.program, plan.aim.focus.scalars))

    def next(
        self, plan: Plan, ir: IR, rng: random.Random, is_new: Callable[[Program], bool], fired: bool
    ) -> Program | None:
        """Each source gets its share while it has something promising. None leaves the turn to chance."""
        if self.roomier and is_new((entry := self.roomier.pop()).program):
            self.trying = entry
            return entry.program
        urgency, made = self.frontier.urgency, self.around.made
        # A pass with no pattern of its own needs other operators more than other arguments.
        interest = 0.4 if plan.aim.structural else 1
        shares: list[tuple[Source, float]] = [
            (self.frontier, (0.35 if fired else 0.8) * urgency / (urgency + 0.3)),
            (self.around, interest * _share(self.around, 0.75 - plan.aim.fresh / 2)),
            (self.stacking, interest * 0.4 * made / (made + _SINGLE_EDITS / 2) * bool(self.stacking.firing)),
            (self.towards, _share(self.towards, 0.12 if fired else 0.6)),
        ]
        source = next((source for source, share in shares if rng.random() < share), None)
        program = self._from(source, plan, ir, rng, is_new) if source else None
        editor = next((each for each in (self.around, self.stacking) if each is source), None)
        self.edit = editor.latest if editor and program else None
        return program

    def with_other_sizes(
        self, plan: Plan, ir: IR, rng: random.Random, is_new: Callable[[Program], bool]
    ) -> Program | None:
        is_due = rng.random() < _share(self.resized, 0.5, half_life=20)
        return self._from(self.resized, plan, ir, rng, is_new) if is_due else None

    def _from(
        self, source: Source, plan: Plan, ir: IR, rng: random.Random, is_new: Callable[[Program], bool]
    ) -> Program | None:
        settings = plan.settings_for(ir)
        for _ in range(_TRIES):
            if isinstance(source, Frontier):
                program = source.next(plan, settings, rng) if source.goals else None
            else:
                program = source.next(settings, rng) if source is self.stacking or source.waiting else None
            if program and len(program) >= settings.min_ops and is_new(program):
                return program
        self.frontier.pursued = None
        return None

    def learn(self, plan: Plan, ir: IR, program: Program, verdict: Verdict, is_news: bool) -> None:
        """`is_news` says that the program reached new instructions of the pass."""
        edit, self.edit = self.edit, None
        if self.trying is not None and verdict.fired:
            roomier = self.trying.program
            self.around.add(roomier, sweep(roomier, plan.settings_for(ir), self.trying.sites))
        self.trying = None
        if edit:
            self.stacking.learn(edit, program, verdict.fired and verdict.status is Status.PASSED)
        if not is_on("frontier"):
            return
        known = len(self.frontier.named)
        is_news |= self.frontier.learn(plan, program, verdict, was_swept=edit is not None)
        if len(self.frontier.named) > known:
            named = {stem(operator): weight for operator, weight in self.frontier.named.items()}
            self.wanted = rules_named(named, plan.settings.rules)
        # The pass matched its operators, and may have stopped at something that no comparison shows.
        matched = {want.node for want in verdict.wants if want.subject == OPERATOR and want.held}
        is_near_miss = verdict.status in (Status.PASSED, Status.SKIPPED) and not verdict.fired and is_news
        if is_near_miss and matched and len(program) <= len(matched) + _IDLE_STEPS:
            # Of two that matched as much, the later has reached more of the pass.
            head_start = 2 * len(matched) + self.towards.count / 2
            self.sweep(plan, ir, Entry(program, False, frozenset(self.wanted)), head_start=head_start)
