"""Choosing the next program: fresh ones at first, then mostly variations of those that got furthest into the pass."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import hypothesis

from fxgen import Program
from fxgen.toolkit import IDIOMS, Dice, Focus, Settings, made_dynamic, random_program, side_by_side, variations, vary
from fxlab.errors import UsageError
from fxlab.irs.ir import IR
from fxlab.judge.earlier import ways_for
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.search.aim import rules_named
from fxlab.search.corpus import Corpus, Entry, key_of
from fxlab.search.directing import Director
from fxlab.search.parts import is_on
from fxlab.search.plan import Plan
from fxlab.search.traits import SETTING, traits

_MAX_SEEN = 20_000
_CANDIDATES = 3
_REVISITS = 15  # one program in so many is tried again after earlier passes, as is each that shows something new
# How many programs may share a capture. Some go alone, for passes that give up on a whole graph at one operator.
_PARTS, _PARTS_ON_A_SLOW_IR = (1, 1, 2), (1, 2, 3)
# How often to steer clear of what is known to fail. After a mild failure, a worse one may lie in the same operators.
_AVOIDANCE, _AVOIDANCE_OF_MILD = 0.7, 0.25
_MAX_UNNAMED = 4  # a pass that rewrites more operators than this without naming them takes any
_EFFECTFUL_FAMILIES = ("random", "write", "copy", "constructor")


def _has_any(program: Program, combinations: Iterable[frozenset[str]]) -> bool:
    ops = {step.op for step in program.steps}
    return any(combination <= ops for combination in combinations)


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


def _dynamic(entry: Entry, settings: Settings, rng: random.Random, focus: Focus) -> Program:
    """A program that did well as a sketch, with what a sketch can't have."""
    focus = replace(focus, sites=entry.sites)
    program = made_dynamic(entry.program, settings, rng, focus)
    return vary(program, settings, rng, focus) if rng.random() < 0.4 else program


@dataclass
class Chooser:
    """Its sequence of programs depends only on its seed and on the verdicts that it is told."""

    seed: str
    count: int = 0
    corpus: Corpus = field(default_factory=Corpus)
    rewritten: Counter[str] = field(default_factory=Counter)
    learned: tuple[str, ...] = ()  # rules to favour, going by `rewritten`
    seen: set[int] = field(default_factory=set)
    traits: defaultdict[Any, float] = field(default_factory=lambda: defaultdict(float))
    failing: deque[tuple[frozenset[str], float]] = field(default_factory=lambda: deque(maxlen=20))
    queue: list[Program] = field(default_factory=list)
    parts: list[Program] = field(default_factory=list)  # of the latest program
    director: Director = field(default_factory=Director)
    revisits: deque[tuple[Program, str]] = field(default_factory=lambda: deque(maxlen=6))  # see judge/earlier.py
    examples_tried: int = 0
    is_repeat: bool = False  # whether the latest program has been given before

    def avoid(self, shrunk: Program, severity: int) -> None:
        """Otherwise one failure would hide every other cause."""
        odds = _AVOIDANCE if severity == Severity.SILENT else _AVOIDANCE_OF_MILD
        self.failing.append((frozenset(step.op for step in shrunk.steps), odds))

    def _focus(self, plan: Plan) -> Focus:
        focus, wanted = plan.aim.focus, self.director.wanted
        # What the pass has been seen to want counts for more than what its code names.
        ops = focus.ops[:: 4 if wanted and not plan.aim.structural else 1] + wanted + self.learned
        idioms = focus.idioms if is_on("idioms") else dict.fromkeys(IDIOMS.keys() - {"compose"}, 0.0)
        return replace(focus, ops=ops, idioms=idioms)

    def _candidates(self, plan: Plan, ir: IR, rng: random.Random, scouted: Corpus) -> Iterable[Program]:
        """A few programs from one source: what sketches found, the user's example, an earlier program, or nothing."""
        focus, settings = self._focus(plan), plan.settings_for(ir)
        fired = bool(self.corpus.recent)
        if scouted.recent and not fired and rng.random() < 0.8:
            # Only a real capture shows that the pass fires.
            return [rng.choice(scouted.recent).program]
        if scouted.recent and rng.random() < 0.5:
            return [_dynamic(scouted.parent(rng), settings, rng, focus)]
        if scouted.smallest:
            # Sketches see to the plain programs.
            focus = replace(focus, symbolic=focus.symbolic + 0.2, idioms={**focus.idioms, "data": 2.5, "sizes": 2.5})
        # A user's example is all that the user asked for. Seeds and declared patterns only add to the search.
        only_examples = plan.options.around is not None
        if plan.examples and ((only_examples and not fired) or rng.random() < 0.5):
            return variations(rng.choice(plan.examples), settings, rng, focus, _CANDIDATES)
        # Few variations come by a size that depends on data, which is what a real capture is then for.
        fresh = plan.aim.fresh if fired and not scouted.recent else max(plan.aim.fresh, 0.6)
        if self.corpus.smallest and (only_examples or rng.random() >= fresh):
            parent = self.corpus.parent(rng)
            return variations(parent.program, settings, rng, replace(focus, sites=parent.sites), _CANDIDATES)
        if ir.is_cheap:
            return [random_program(settings, rng, focus, rng.randint(2, 5))]
        moves = rng.randint(1, 4)
        return (random_program(settings, rng, focus, moves) for _ in range(_CANDIDATES))

    def _novelty(self, plan: Plan, program: Program) -> float:
        if key_of(program) in self.seen:
            return -1
        rarest = sorted(self.traits.get(trait, 0) for trait in traits(program, plan.aim.watched))[:4]
        return sum(1 / (1 + count) for count in rarest) / max(len(program), 2) ** 0.5

    def _part(self, plan: Plan, ir: IR, rng: random.Random, scouted: Corpus) -> Program:
        """Building a program costs far less than judging it, so it pays to take the most novel of a few."""
        roll = rng.random()
        avoided = [operators for operators, odds in self.failing if roll < odds]

        def is_new(program: Program) -> bool:
            # Nothing is avoided here: each edit of a sweep comes once, and a second bug may lie next to the first.
            return key_of(program) not in self.seen

        fired = bool(self.corpus.recent)
        if scouted.recent:
            # Sketches do the rest. The sizes of the first part hold for all.
            directed = self.director.with_other_sizes(plan, ir, rng, is_new) if fired and not self.parts else None
        else:
            directed = self.director.next(plan, ir, rng, is_new, fired)
        if directed:
            return directed
        for _ in range(10):
            program, *others = self._candidates(plan, ir, rng, scouted)
            program = max(program, *others, key=partial(self._novelty, plan)) if others else program
            if key_of(program) not in self.seen and not _has_any(program, avoided):
                break
        return program

    def next(self, plan: Plan, ir: IR, scouted: Corpus | None = None) -> Program:
        """`scouted` is what a search on sketches has found."""
        rng = Dice(f"{self.seed}/{self.count}")
        self.count += 1
        self.parts, self.is_repeat = [], False
        if len(self.seen) + len(self.traits) > _MAX_SEEN:
            self.seen.clear()
            self.traits.clear()
        if not plan.steered:
            self.queue = self.queue or _drawn(plan.options.programs, rng.getrandbits(32))
            return self.queue.pop()
        # Real captures get to the examples only slowly, and each is a pattern to trim and to sweep.
        if ir.screens and self.examples_tried < len(plan.examples) and self.count % 3 == 0:
            self.examples_tried += 1
            self.is_repeat = not self._is_new(program := plan.examples[self.examples_tried - 1])
            return program
        trimmed = (program for program in self.corpus.trimmed(plan.settings_for(ir), rng) if self._is_new(program))
        if ir.is_cheap and (shorter := next(trimmed, None)):
            return shorter
        while self.corpus.unswept:
            self.director.sweep(plan, ir, self.corpus.unswept.pop(0))
        if scouted and plan.settings_for(ir).symbolic:
            self.director.sweep_sizes(plan, scouted.cores)
        usual = _PARTS_ON_A_SLOW_IR if ir.is_slow else _PARTS
        for _ in range(1 if ir.is_cheap else plan.subject.programs_a_capture or rng.choice(usual)):
            self.parts.append(self._part(plan, ir, rng, scouted or Corpus()))
            self.is_repeat = not self._is_new(self.parts[-1])
        return side_by_side(self.parts, plan.settings, rng)

    def _is_new(self, program: Program) -> bool:
        known = len(self.seen)
        self.seen.add(key_of(program))
        return len(self.seen) > known

    def _learn_operators(self, plan: Plan) -> None:
        named = {name: count for name, count in self.rewritten.items() if name in plan.aim.named}
        takes_any = len(self.rewritten) - len(named) > _MAX_UNNAMED
        often = Counter(named if takes_any else self.rewritten).most_common(12)
        self.learned = rules_named({name: count**0.5 for name, count in often}, plan.settings.rules)
        if takes_any and plan.aim.structural:
            # What such a pass gets wrong is the operator that isn't like the others.
            families = [plan.settings.families.get(family, []) for family in _EFFECTFUL_FAMILIES]
            self.learned = tuple(name for names in families for name in names * (1 + 40 // (1 + len(names))))

    def learn(self, plan: Plan, ir: IR, program: Program, verdict: Verdict) -> None:
        parts, self.parts = self.parts or [program], []
        sites = frozenset(name for operator in verdict.rewritten for name in plan.rules_behind(operator))
        fired = (verdict.fired or verdict.opaque) and not _on_asserts_of_capture(program, verdict)
        shown = traits(program, plan.aim.watched)
        novel = any(self.traits[trait] < 1 for trait in shown if trait[0] == SETTING)
        for trait in shown:
            self.traits[trait] += 1 if fired else 0.2 * (self.traits[trait] < 0.7)
        is_news = not verdict.coverage <= self.corpus.smallest.keys()
        if plan.steered:
            self.director.learn(plan, ir, program, verdict, is_news)
        # Variations of a failure mostly find it again, and those of a skipped program are mostly skipped.
        if verdict.status is not Status.PASSED:
            return
        # Which part earned the verdict isn't known. One that has none of the rewritten operators didn't.
        parts = [part for part in parts if any(step.op in sites for step in part.steps)] or parts
        entries = [Entry(part, fired, sites) for part in parts]
        self.corpus.add(entries, [*sorted(verdict.coverage), *[verdict.rewritten] * fired])
        if verdict.fired and fired and plan.aim.fresh < 0.5 and (is_news or self.count % _REVISITS == 0):
            self.revisits += [(program, way) for way in ways_for(program, plan.subject.forms)]
        if fired and novel:
            self.corpus.note_novel(entries)
        # Trimming pays only where most programs are variations.
        if fired and ir.is_cheap and plan.aim.fresh < 0.5:
            self.corpus.note_for_trimming(entries[0], verdict.coverage or frozenset(verdict.rewritten))
        elif fired and (is_news or not self.director.around.count) and plan.aim.fresh < 0.5:
            self.corpus.unswept.append(min(entries, key=lambda entry: entry.size))
        known, removed = len(self.rewritten), verdict.rewritten if verdict.fired else ()
        # Where the pass removes a check, its comparison goes too: that is no comparison of tensors.
        self.rewritten.update(("_assert_scalar",) if "_assert_scalar" in removed else removed)
        if len(self.rewritten) > known or self.count % 16 == 0:
            self._learn_operators(plan)


def _on_asserts_of_capture(program: Program, verdict: Verdict) -> bool:
    """Capture adds asserts of its own. No input can break those, so their removal says nothing."""
    return "_assert_scalar" in verdict.rewritten and not any(step.condition for step in program.steps)
