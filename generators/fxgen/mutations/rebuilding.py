"""Replaying an edited program's steps through their rules, so that it is valid again."""

import math
import random
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from fxgen.calls.written import build_written, imported_rule, template_of
from fxgen.grow.builder import ANY_OPERAND, Builder, Misfit, TooLarge, Value
from fxgen.grow.chooser import NO_FOCUS, Focus, RulePicker
from fxgen.grow.generation import assemble, unused, with_input
from fxgen.grow.settings import Rule, Settings
from fxgen.mutations import replay_cache
from fxgen.mutations.surgery import Drawn, bypassed, cut_out, joined, new_id, reading, renumbered
from fxgen.ops.registered import registered_rule
from fxgen.program.choices import StepKind
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step
from fxgen.program.sizes import INPUT_SYMBOLS, depends_on_data

_SPARE_BINDINGS = dict(zip(INPUT_SYMBOLS, (3, 4, 2, 5, 3, 2)))
LARGEST = 2**22  # elements, in a tensor or a layer's weight that an edit has made large


def weights_in(constructor: str) -> int:
    """About how many elements the layer holds."""
    return math.prod(sorted(map(int, re.findall(r"(?<![\w.])\d+(?![\w.])", constructor)))[-2:])


def _with_room(settings: Settings, program: Program) -> Settings:
    """A program that has grown beyond the settings may stay as large."""
    shapes = [kind.shape for step in program.steps for _, kind in step.results if kind.shape]
    largest = max([math.prod([n for n in shape if type(n) is int]) for shape in shapes], default=0)
    return settings if largest <= settings.max_elements else replace(settings, max_elements=largest)


def _with_known_sizes(leaf: Leaf) -> Leaf:
    """An edit may model a leaf on a result whose size depends on data."""
    if not any(map(depends_on_data, shape := leaf.type.shape or ())):
        return leaf
    return replace(leaf, type=leaf.type._replace(shape=tuple(3 if depends_on_data(n) else n for n in shape)))


class Rebuilder(Builder):
    def __init__(self, program: Program, settings: Settings, rng: random.Random) -> None:
        super().__init__(_with_room(settings, program), rng, _SPARE_BINDINGS | dict(program.bindings), program.training)
        self.program, self.next_id = program, new_id(program)
        for leaf in program.leaves:
            self.add_leaf(_with_known_sizes(leaf))
        self.size_pool = [size for leaf in program.leaves for size in leaf.type.shape or ()] + [2, 3]
        scalars = [step.choices.get(name) for step in program.steps for name in ("scalar", "value")]
        self.scalars = [value for value in scalars if type(value) in (int, float)]

    def layer(self, code: str, dtype: str) -> Value:
        if weights_in(code) > max(LARGEST, self.settings.max_elements):
            raise TooLarge
        return super().layer(code, dtype)

    def redo(self, step: Step) -> None:
        self.scope = step.scope
        replay_cache.replay(self, step)

    def replay(self, hint: Step, rule: Rule | None = None) -> list[Value]:
        """The settings need no rule for an imported or a registered operator."""
        rule = rule or self.settings.rules.get(hint.op) or registered_rule(hint.op)
        if template_of(hint):
            own = imported_rule(hint.op, self.program.imports) if hint.kind is StepKind.IMPORTED else rule
            with suppress(Misfit):
                return super().replay(hint, own and own._replace(build=build_written))
        return super().replay(hint, rule)

    def rebuilt(self, keep_new: bool = True, focus: Focus = NO_FOCUS) -> Program:
        """With `keep_new`, values that the edit left unread become outputs."""
        program, moved = self.program, dict[int, int]()
        for step in program.steps:
            step = reading(step, moved) if moved else step
            try:
                if isinstance(step, Drawn):
                    moved |= dict.fromkeys(step.ids, (*step.operands, ANY_OPERAND)[0])
                    results = step.draw(RulePicker(self, focus), *map(self.value, step.operands))
                    moved |= {value: result.id for value, result in zip(step.ids, results or ())}
                else:
                    self.redo(step)
            except Misfit:
                continue
        outputs = [moved.get(value, value) for value in program.outputs]
        if keep_new:
            read = {value for step in program.steps for value in step.reads}
            dead = {value for step in program.steps for value in step.ids} - read
            outputs += [value for value in unused(self) if value not in outputs and value not in dead]
        return assemble(self, outputs, program.container, program.imports)


def rebuild(program: Program, settings: Settings, rng: random.Random, keep_new: bool = False) -> Program:
    return Rebuilder(program, settings, rng).rebuilt(keep_new)


def without_step(program: Program, position: int, bypass: bool, settings: Settings, rng: random.Random) -> Program:
    return rebuild(bypassed(position, 0, program) if bypass else cut_out([position], program), settings, rng)


def region(program: Program, positions: Collection[int], reach: int, settings: Settings) -> Program:
    """These steps, and those that a value leads to or from in `reach` hops. Leaves stand in for all others."""
    kept = set(positions)
    for _ in range(reach):
        made = {value for at in kept for value in program.steps[at].ids}
        read = {value for at in kept for value in program.steps[at].operands}
        kept |= {at for at, step in enumerate(program.steps) if made & {*step.operands} or read & {*step.ids}}
    return with_input(rebuild(cut_out(set(range(len(program))) - kept, program), settings, random.Random(0)), settings)


def side_by_side(programs: Sequence[Program], settings: Settings, rng: random.Random) -> Program:
    """One program that does the work of several, as far as `max_ops` allows: a capture has a high fixed cost."""
    whole = programs[0]
    for program in programs[1:]:
        if len(whole) + len(program) <= settings.max_ops:
            offset = new_id(whole)
            bindings = tuple((f"u{int(n[1:]) + offset}" if n[0] == "u" else n, value) for n, value in program.bindings)
            other = renumbered(program, {value: value + offset for value in program.types()})
            whole = joined(whole, replace(other, bindings=bindings))
    return whole if whole is programs[0] else rebuild(whole, settings, rng)
