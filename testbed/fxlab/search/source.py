"""What a source of programs is, and what it is told."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from fxgen import Program
from fxgen.toolkit import Edit, Focus, Settings
from fxlab.findings.records import Finding
from fxlab.irs.ir import EAGER, IR
from fxlab.judge.verdict import Verdict
from fxlab.oracles.mismatch import Severity
from fxlab.search.checker import Checker
from fxlab.search.corpus import Corpus
from fxlab.search.plan import Plan
from fxlab.search.state import SearchState

_MOST_WATCHED, _LEAST_WATCHED = 0.15, 0.015  # shares of the cheap programs, once the pass has fired
_HALF_LIFE = 8  # watched programs that teach nothing
_A_SYMBOLIC_SKETCH_IN = 20
_STATIC = replace(EAGER, symbolic=False)


@dataclass
class Candidate:
    program: Program
    parent: Program | None = None
    edit: Edit | None = None  # that made it from its parent
    is_harmless: bool = False  # the pass fired on its parent, and has no reason not to fire on this
    changes: dict[str, Any] = field(default_factory=dict)  # to the case that the plan makes of it
    origin: str = ""  # the name of its source, which the scheduler fills in
    parts: tuple["Candidate", ...] = ()  # if several stand side by side in it


@dataclass
class Turn:
    """One step of a search."""

    plan: Plan
    ir: IR
    state: SearchState  # of the sketches if `ir` is one, and otherwise of the real captures
    screened: Corpus  # what sketches have found for real captures; empty on a sketch
    rng: random.Random
    parts: list[Candidate] = field(default_factory=list)  # chosen so far, to share a capture

    @property
    def settings(self) -> Settings:
        return self.plan.settings_for(self.ir if self.takes_symbolic else _STATIC)

    @cached_property
    def takes_symbolic(self) -> bool:
        """A symbolic sketch costs as much as ten others, so it is rare unless it may be all that the pass looks at."""
        if not self.ir.symbolic or self.plan.aim.minds_checks or self.plan.subject.leaning:
            return self.ir.symbolic
        if self.ir.screens:
            return (self.state.symbolic + 1) * _A_SYMBOLIC_SKETCH_IN < self.state.count
        return self.state.count > 1 or self.ir.is_cheap  # the first symbolic capture loads much of sympy

    @property
    def has_fired(self) -> bool:
        return bool(self.state.corpus.recent)

    @property
    def is_hurried(self) -> bool:
        """Following a pass's lines costs more than the rest of a cheap trial, so once it has fired, most go without."""
        return self.ir.is_cheap and self.has_fired

    @property
    def worth_of_watching(self) -> float:
        """From 0 to 1, by how lately that has taught something."""
        return _HALF_LIFE / (_HALF_LIFE + self.state.stale) if self.is_hurried else 1

    @cached_property
    def is_watched(self) -> bool:
        # A subject that samples its own lines pays little more for a whole trial, and on a real graph that counts.
        if not self.is_hurried or (self.plan.subject.samples_lines and not self.ir.screens):
            return True
        return self.rng.random() < _LEAST_WATCHED + _MOST_WATCHED * self.worth_of_watching

    @cached_property
    def focus(self) -> Focus:
        aim, wanted = self.plan.aim, self.state.wanted
        # What the pass has been seen to want counts for more than what its code names.
        ops = aim.focus.ops[:: 4 if wanted and not aim.structural else 1]
        return replace(aim.focus, ops=ops + wanted + self.state.learned)


@dataclass
class Source:
    """A search has one of each for real captures, and one for sketches. It must survive pickling."""

    tries: ClassVar[int] = 12  # for a program that can be built and is new
    repeats: ClassVar[bool] = False  # it may give a program that has been tried
    shares_captures: ClassVar[bool] = True
    needs_watching: ClassVar[bool] = False  # it goes by the pass's lines or comparisons
    name: str

    def share(self, turn: Turn) -> float:
        """The chance that it takes a turn which the sources before it have left."""
        raise NotImplementedError

    def propose(self, turn: Turn) -> Candidate | None:
        raise NotImplementedError

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        """Every verdict on its kind of IR, whichever source the program came from."""

    def observe_failure(self, turn: Turn, shrunk: Program, severity: Severity, is_excused: bool) -> None:
        """Each failure, once it has been shrunk."""


class Opening(Source):
    """Its programs are fixed, and it has them checked itself, before any other source gets a turn."""

    def start(self, plan: Plan, earlier: Sequence[Finding], is_first: bool) -> None:
        """`earlier` are stored findings. A search that isn't the first has been resumed, or runs beside another."""

    def owed(self, plan: Plan) -> int:
        """How many steps no budget may cut short."""
        return 0

    def remaining(self, plan: Plan, position: int) -> int:
        """How many are due, once so many programs have been drawn."""
        return self.owed(plan)

    def step(self, checker: Checker) -> None:
        raise NotImplementedError

    def share(self, turn: Turn) -> float:
        return 0
