"""Programs on which the pass fired, with what today's models have and a device's usual programs lack."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fxgen import Program
from fxgen.toolkit import Leaf, Step, Type, is_static, made_dynamic, rebuild, surgery
from fxlab.irs.ir import is_symbolic
from fxlab.judge.verdict import Verdict
from fxlab.search.checker import Checker
from fxlab.search.corpus import Entry
from fxlab.search.plan import Plan
from fxlab.search.source import Candidate, Opening, Turn
from fxlab.subjects.terms import HALF, SYMBOLIC, WRITES

_FIRST_FIRINGS = 2
_SHARE = 0.4  # of the real captures. Sketches see to most of the usual programs


def _with_leaf(program: Program, kind: str, like: Type) -> tuple[Program, int]:
    leaf = Leaf(surgery.new_id(program), kind, like, seed=7)
    return replace(program, leaves=(*program.leaves, leaf)), leaf.id


def _updating_a_buffer(turn: Turn, program: Program, step: Step) -> Program:
    """The step's own operator does so in place if it can. Otherwise the buffer takes its result, as a cache does."""
    (result, kind), in_place = step.results[0], f"{step.operator}_"
    program, buffer = _with_leaf(program, "buffer", kind)
    name = in_place if in_place in turn.plan.settings.rules else turn.rng.choice(["copy_", "add_"])
    write = surgery.new_step(name, buffer + 1, buffer, result, with_scalar=False, named=False, augmented=False)
    return surgery.inserted(program, len(program), write)


def _with_symbolic_sizes(turn: Turn, program: Program, step: Step) -> Program:
    tries = (made_dynamic(program, turn.plan.settings, turn.rng, turn.focus) for _ in range(6))
    return next(filter(is_symbolic, tries), program)


def _in_half_precision(turn: Turn, program: Program, step: Step) -> Program:
    floats = [leaf.id for leaf in program.leaves if leaf.type.dtype in ("float32", "float64")]
    free = [leaf.id for leaf in program.leaves if surgery.is_free(leaf)]  # the pass may have fired on integers
    return surgery.with_fields(floats or free, {"dtype": HALF}, program)


def _after_an_empty_cache(turn: Turn, program: Program, step: Step) -> Program:
    """As a decoder's first call joins its keys to none."""
    kind = program.types().get(step.operands[0]) if step.operands else None
    if not (kind and kind.shape):
        return program
    dim = max(len(kind.shape) - 2, 0)
    program, cache = _with_leaf(program, "input", kind._replace(shape=(*kind.shape[:dim], 0, *kind.shape[dim + 1 :])))
    joined = surgery.new_step("cat", cache + 1, step.operands[0], cache, dim=dim, others=1, reflected=True)
    return surgery.intercepted(joined, program.steps.index(step), program)


_WAYS: list[tuple[str, Callable[[Turn, Program, Step], Program]]] = [
    (WRITES, _updating_a_buffer),
    (SYMBOLIC, _with_symbolic_sizes),
    (HALF, _in_half_precision),
    (WRITES, _updating_a_buffer),
    (SYMBOLIC, _after_an_empty_cache),
]


def _widened(turn: Turn, parent: Entry, number: int) -> Program | None:
    ways = [way for feature, way in _WAYS if feature in turn.plan.subject.terms.beyond]
    steps = [step for step in parent.program.steps if step.results and step.results[0][1].shape is not None]
    steps = [step for step in steps if all(map(is_static, step.results[0][1].shape or ()))]
    if not (sites := [step for step in steps if step.op in (parent.sites or turn.focus.main_ops)] or steps):
        return None
    operators = sorted({step.op for step in sites})
    site = turn.rng.choice([step for step in sites if step.op == operators[number % len(operators)]])
    changed = ways[number % len(ways)](turn, parent.program, site)
    program = rebuild(changed, turn.plan.settings, turn.rng)
    return program if changed != parent.program and any(program.input_leaves()) else None


@dataclass
class Widening(Opening):
    """Real captures are rare, so the first firings are widened at once, in every way."""

    shares_captures = False
    proposed: int = 0
    firings: int = 0
    waiting: list[tuple[Program, str]] = field(default_factory=list)  # each with its IR

    def observe(self, turn: Turn, candidate: Candidate, verdict: Verdict) -> None:
        is_usual = turn.settings.allows(candidate.program) and not turn.ir.screens
        if turn.plan.subject.terms.beyond and turn.state.firing and is_usual and self.firings < _FIRST_FIRINGS:
            self.firings += 1
            parent = Entry(candidate.program, True, turn.state.firing[0].sites)  # which part fired isn't known
            made = (_widened(turn, parent, number) for number in range(len(_WAYS)))
            self.waiting += [(program, turn.ir.name) for program in made if program and turn.state.is_new(program)]

    def remaining(self, plan: Plan, position: int) -> int:
        return len(self.waiting)

    def step(self, checker: Checker) -> None:
        program, ir = self.waiting.pop(0)
        checker.check(checker.case(program, checker.plan.ir_named(ir) or checker.plan.irs[0], len(self.waiting)))

    def share(self, turn: Turn) -> float:
        return _SHARE * bool(turn.plan.subject.terms.beyond and turn.has_fired and not turn.ir.screens)

    def propose(self, turn: Turn) -> Candidate | None:
        parent = (turn.screened if turn.screened.recent else turn.state.corpus).parent(turn.rng)
        self.proposed += 1
        program = _widened(turn, parent, self.proposed - 1)
        return None if program is None else Candidate(program, parent.program)
