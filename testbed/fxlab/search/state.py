"""What a search has learnt from the verdicts on one kind of IR. Every source may read it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fxgen import Program
from fxlab.judge.verdict import Status, Verdict
from fxlab.search.aim import rules_named
from fxlab.search.corpus import Corpus, Entry, key_of
from fxlab.search.plan import Plan
from fxlab.search.traits import SETTING, traits

_MAX_SEEN = 20_000
_MAX_UNNAMED = 4  # a pass that rewrites more operators than this without naming them takes any
_EFFECTFUL_FAMILIES = ("random", "write", "copy", "constructor")


@dataclass
class SearchState:
    count: int = 0  # of turns
    has_sketches: bool = False
    corpus: Corpus = field(default_factory=Corpus)
    rewritten: Counter[str] = field(default_factory=Counter)
    learned: tuple[str, ...] = ()  # rules to favour, going by `rewritten`
    wanted: tuple[str, ...] = ()  # the same, going by the pass's comparisons
    seen: set[int] = field(default_factory=set)
    traits: defaultdict[Any, float] = field(default_factory=lambda: defaultdict(float))
    progress: tuple[tuple[int, ...], str] = ((), "")  # into a pass that hasn't fired: a score, and in words
    notes: list[str] = field(default_factory=list)  # about rewrites that were lost
    symbolic: int = 0  # how many of its programs were
    stale: int = 0  # watched programs that got no further into the pass. One that does halves the count
    is_news: bool = False  # whether the latest program got further into the pass than any before it
    firing: list[Entry] = field(default_factory=list)  # the parts of it that made the pass fire, if it was right

    def is_new(self, program: Program) -> bool:
        """It isn't from now on."""
        if len(self.seen) + len(self.traits) > _MAX_SEEN:
            self.seen.clear()
            self.traits.clear()
        known = len(self.seen)
        self.seen.add(key_of(program))
        return len(self.seen) > known

    def novelty(self, plan: Plan, program: Program) -> float:
        if key_of(program) in self.seen:
            return -1
        rarest = sorted(self.traits.get(trait, 0) for trait in traits(program, plan.aim.watched))[:4]
        return sum(1 / (1 + count) for count in rarest) / max(len(program), 2) ** 0.5

    def _learn_operators(self, plan: Plan) -> None:
        named = {name: count for name, count in self.rewritten.items() if name in plan.aim.named}
        takes_any = len(self.rewritten) - len(named) > _MAX_UNNAMED
        often = Counter(named if takes_any else self.rewritten).most_common(12)
        self.learned = rules_named({name: count**0.5 for name, count in often}, plan.settings.rules)
        if takes_any and plan.aim.structural:
            # What such a pass gets wrong is the operator that isn't like the others.
            families = [plan.settings.families.get(family, []) for family in _EFFECTFUL_FAMILIES]
            self.learned = tuple(name for names in families for name in names * (1 + 40 // (1 + len(names))))

    def learn(self, plan: Plan, program: Program, parts: Sequence[Program], verdict: Verdict) -> None:
        if verdict.screened:
            self.is_news, self.firing = False, []
            return
        sites = frozenset(name for operator in verdict.rewritten for name in plan.rules_behind(operator))
        fired = (verdict.fired or verdict.opaque) and not _on_asserts_of_capture(program, verdict)
        shown = traits(program, plan.aim.watched)
        novel = any(self.traits[trait] < 1 for trait in shown if trait[0] == SETTING)
        for trait in shown:
            self.traits[trait] += 1 if fired else 0.2 * (self.traits[trait] < 0.7)
        self.is_news, self.firing = not verdict.coverage <= self.corpus.smallest.keys(), []
        # Variations of a failure mostly find it again, and those of a skipped program are mostly skipped.
        if verdict.status is not Status.PASSED:
            return
        # Which part earned the verdict isn't known. One that has none of the rewritten operators didn't.
        parts = [part for part in parts if any(step.op in sites for step in part.steps)] or parts
        entries = [Entry(part, fired, sites, verdict.graph_size * (part is program)) for part in parts]
        self.corpus.add(entries, [*sorted(verdict.coverage), *[verdict.rewritten] * fired])
        self.firing = entries * fired
        if fired and novel:
            self.corpus.note_novel(entries)
        known, removed = len(self.rewritten), verdict.rewritten if verdict.fired else ()
        # Where the pass removes a check, its comparison goes too: that is no comparison of tensors.
        self.rewritten.update(("_assert_scalar",) if "_assert_scalar" in removed else removed)
        if len(self.rewritten) > known or self.count % 16 == 0:
            self._learn_operators(plan)


def _on_asserts_of_capture(program: Program, verdict: Verdict) -> bool:
    """Capture adds asserts of its own. No input can break those, so their removal says nothing."""
    return "_assert_scalar" in verdict.rewritten and not any(step.condition for step in program.steps)
