"""Choosing the next program: fresh ones at first, then mostly variations of those that got furthest into the pass."""

import random
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import hypothesis

from fxgen import Program
from fxgen.builder import Settings
from fxgen.dice import Dice
from fxgen.generation import Focus, random_program
from fxgen.variation import side_by_side, symbolised, vary, without_step
from fxlab.engine.outcome import PASSED, Outcome
from fxlab.engine.plan import Plan, rules_named
from fxlab.engine.traits import traits
from fxlab.errors import UsageError

_MAX_FEATURES = 5000
_MAX_CORES = 40
_MAX_SEEN = 20_000
# How many programs may share a capture. Some go alone, for passes that give up on a whole graph at one operator.
_PARTS = {"core": (1, 2, 3), "dynamo": (1, 2, 3, 4)}


@dataclass(eq=False)
class _Entry:
    program: Program
    fired: bool
    sites: frozenset[str]  # the operators that the pass rewrote in it
    picks: int = 0


@dataclass
class _Trimming:
    """Takes from a program, step by step, what the pass doesn't need to fire. Later edits then land on the pattern."""

    program: Program
    outcome: Outcome
    features: frozenset[Any]  # what it was the first to show, and must keep
    tries: int  # two are left for each step


def _key(program: Program) -> int:
    leaves = [(leaf.kind, leaf.type, leaf.fill, leaf.layout, leaf.name, leaf.code) for leaf in program.leaves]
    steps = [(step.code, step.scope) for step in program.steps]
    return zlib.crc32(f"{steps}{leaves}{program.outputs}{program.bindings}{program.training}".encode())


def _entry(plan: Plan, program: Program, outcome: Outcome) -> _Entry:
    sites = frozenset(name for operator in outcome.rewritten for name in plan.rules_behind(operator))
    return _Entry(program, outcome.fired, sites)


def _drawn(strategy: Any, seed: int) -> list[Program]:
    drawn: list[Program] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=50,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(program: Program) -> None:
        drawn.append(program)

    collect()
    if not all(isinstance(program, Program) for program in drawn):
        raise UsageError(f"programs must be a strategy of fxgen.Program; it gave {type(drawn[0]).__name__}")
    return drawn


@dataclass
class Search:
    """Its sequence of programs depends only on its seed and on the outcomes that it is told."""

    seed: str
    count: int = 0
    static: bool = False  # only programs that can be sketched
    smallest: dict[Any, list[_Entry]] = field(default_factory=dict)  # by feature, the least that has shown it
    hits: Counter[Any] = field(default_factory=Counter)
    recent: deque[_Entry] = field(default_factory=lambda: deque(maxlen=24))
    rewritten: Counter[str] = field(default_factory=Counter)
    seen: set[int] = field(default_factory=set)
    traits: defaultdict[Any, float] = field(default_factory=lambda: defaultdict(float))
    failing: list[frozenset[str]] = field(default_factory=list)  # the operators of each shrunk failure
    queue: list[Program] = field(default_factory=list)
    parts: list[Program] = field(default_factory=list)  # of the latest program
    cores: list[_Entry] = field(default_factory=list)  # trimmed programs
    trimming: list[_Trimming] = field(default_factory=list)
    trims: bool = False  # whether trials are cheap enough for that
    fired_with: set[Any] = field(default_factory=set)
    learned: tuple[str, ...] = ()  # the rules behind `rewritten`

    def _settings(self, plan: Plan) -> Settings:
        return plan.static_settings if self.static else plan.settings

    def _parent(self, rng: random.Random) -> _Entry:
        if (roll := rng.random()) < 0.25 and self.cores:
            entries, weights = self.cores, [1 / (len(entry.program) * (4 + entry.picks)) for entry in self.cores]
        elif roll < 0.7 and self.recent:
            entries, weights = list(self.recent), [1 / max(len(entry.program), 2) ** 3 for entry in self.recent]
        else:
            rarest: dict[_Entry, int] = {}
            for feature, shown_by in self.smallest.items():
                for entry in shown_by:
                    rarest[entry] = min(rarest.get(entry, self.hits[feature]), self.hits[feature])
            entries = list(rarest)
            weights = [(1 + entry.fired) / (rarest[entry] * (1 + entry.picks / 8)) for entry in entries]
        (entry,) = rng.choices(entries, weights)
        entry.picks += 1
        return entry

    def _unsketchable(self, entry: _Entry, settings: Settings, rng: random.Random, focus: Focus) -> Program:
        """A program that did well as a sketch, with what a sketch can't have: symbolic sizes, or a check."""
        if not self.recent and self.count % 2:
            return entry.program
        program = symbolised(entry.program, settings, rng) if rng.random() < 0.8 else entry.program
        return vary(program, settings, rng, replace(focus, sites=entry.sites)) if rng.random() < 0.5 else program

    def _source(self, plan: Plan, rng: random.Random, scouted: "Search | None") -> Callable[[], Program]:
        """Where the next few candidates come from: the user's example, an earlier program, or nothing."""
        focus, settings = replace(plan.focus, ops=plan.focus.ops + self.learned), self._settings(plan)
        if scouted and scouted.recent and (not self.recent or rng.random() < 0.45):
            return partial(self._unsketchable, scouted._parent(rng), settings, rng, focus)
        if scouted and scouted.count:
            # Sketches see to the plain programs.
            idioms = {**focus.idioms, "data": 2.5, "sizes": 2.5}
            focus = replace(focus, symbolic=focus.symbolic + 0.2, idioms=idioms)
        if plan.first_programs and (not self.recent or rng.random() < 0.5):
            return partial(vary, rng.choice(plan.first_programs), settings, rng, focus)
        # Built-in subjects fire on most programs, so breadth finds more than variation does.
        fresh = 0 if plan.first_programs else 0.8 if plan.subject._builtin else 0.25 if self.recent else 0.6
        if self.smallest and rng.random() >= fresh:
            parent = self._parent(rng)
            return partial(vary, parent.program, settings, rng, replace(focus, sites=parent.sites))
        return partial(random_program, settings, rng, focus, rng.randint(2, 5) - (not plan.subject._builtin))

    def _novelty(self, program: Program, focus: Focus) -> float:
        if _key(program) in self.seen:
            return -1
        rarest = sorted(self.traits.get(trait, 0) for trait in traits(program, focus.main_ops))[:4]
        return sum(1 / (1 + count) for count in rarest) / max(len(program), 2) ** 0.5

    def _part(self, plan: Plan, rng: random.Random, candidates: int, scouted: "Search | None" = None) -> Program:
        """Building a program costs far less than judging it, so it pays to take the most novel of a few."""
        source = self._source(plan, rng, scouted)
        program = max((source() for _ in range(candidates)), key=lambda each: self._novelty(each, plan.focus))
        # Mostly steer clear of what is already known to fail, or it would hide every other cause.
        avoided = self.failing if rng.random() < 0.7 else []
        for _ in range(10):
            ops = {step.op for step in program.steps}
            if _key(program) not in self.seen and not any(known <= ops for known in avoided):
                break
            program = self._source(plan, rng, scouted)()
        self.seen.add(_key(program))
        return program

    def _trimmed(self, plan: Plan, rng: random.Random) -> Program | None:
        """The next try at trimming, if any is to be done."""
        while self.trimming:
            task = self.trimming[0]
            task.tries = min(task.tries, 2 * len(task.program)) - 1
            if task.tries < 0 or len(task.program) <= plan.settings.min_ops:
                self.cores = [*self.cores[-_MAX_CORES:], _entry(plan, task.program, task.outcome)]
                self.trimming.pop(0)
                continue
            program = without_step(task.program, task.tries // 2, not task.tries % 2, self._settings(plan), rng)
            if len(program) >= plan.settings.min_ops and any(program._inputs()) and _key(program) not in self.seen:
                self.seen.add(_key(program))
                return program
        return None

    def next(self, plan: Plan, ir: str, scouted: "Search | None" = None) -> Program:
        """`scouted` is the search that runs on sketches beside this one."""
        rng = Dice(f"{self.seed}/{self.count}")
        self.count += 1
        self.parts = []
        if len(self.seen) + len(self.traits) > _MAX_SEEN:
            self.seen.clear()
            self.traits.clear()
        if not plan.steered:
            self.queue = self.queue or _drawn(plan.job.programs, rng.getrandbits(32))
            return plan.prepare(self.queue.pop())
        if plan.subject._builtin:
            return plan.prepare(self._part(plan, rng, 1))
        self.trims = self.static or ir == "fx"
        if self.trims:
            return plan.prepare(self._trimmed(plan, rng) or self._part(plan, rng, 3))
        self.parts = [self._part(plan, rng, 3, scouted) for _ in range(rng.choice(_PARTS.get(ir, (1, 1, 2))))]
        return plan.prepare(side_by_side(self.parts, plan.settings, rng))

    def _note_firing(self, program: Program, outcome: Outcome, features: list[Any]) -> None:
        task = self.trimming[0] if self.trimming else None
        if task and len(program) < len(task.program) and task.features <= {*features}:
            task.program, task.outcome, task.tries = program, outcome, task.tries // 2 * 2
        elif new := frozenset(outcome.coverage or outcome.rewritten) - self.fired_with:
            # The first holds all that any graph makes the pass do, so it has only to fire.
            kept = new & outcome.coverage if self.fired_with else frozenset()
            self.trimming.append(_Trimming(program, outcome, kept, 2 * len(program)))
        self.fired_with.update(outcome.coverage or outcome.rewritten)

    def learn(self, plan: Plan, program: Program, outcome: Outcome) -> None:
        if not plan.subject._builtin:
            for trait in traits(program, plan.focus.main_ops):
                self.traits[trait] += 1 if outcome.fired else 0.3
        # Variations of a failure mostly find it again, and those of a skipped program are mostly skipped.
        if outcome.status != PASSED:
            return
        features: list[Any] = [*sorted(outcome.coverage), *[outcome.rewritten] * outcome.fired]
        # Which part earned the outcome isn't known. One that has none of the rewritten operators didn't.
        parts, self.parts = self.parts or [program], []
        named = _entry(plan, program, outcome).sites
        if outcome.fired and self.trims:
            self._note_firing(program, outcome, features)
        parts = [part for part in parts if any(step.op in named for step in part.steps)] or parts
        entries = [_Entry(part, outcome.fired, named) for part in parts]
        cost = sum(map(len, parts)), not outcome.fired
        for feature in features:
            known = self.smallest.get(feature)
            if known is None and len(self.smallest) >= _MAX_FEATURES:
                continue
            self.hits[feature] += 1
            if known is None or cost <= (sum(len(entry.program) for entry in known), not known[0].fired):
                self.smallest[feature] = entries
        if outcome.fired:
            self.recent += entries
            known = len(self.rewritten)
            self.rewritten.update(outcome.rewritten)
            if not plan.subject._builtin and (len(self.rewritten) > known or self.count % 16 == 0):
                often = {name: count**0.5 for name, count in self.rewritten.most_common(12)}
                self.learned = rules_named(often, plan.settings.rules)
