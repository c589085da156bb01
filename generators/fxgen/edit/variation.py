"""Random edits to a program."""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from fxgen.edit.rebuilding import Insertion, bypassed, cut_out, rebuild, resized, with_leaves, with_step
from fxgen.edit.written import by_rule
from fxgen.grow.builder import ANY_OPERAND, MAX_RANK, Builder, Misfit, Value
from fxgen.grow.chooser import NO_FOCUS, Focus
from fxgen.grow.generation import Generator, seal
from fxgen.grow.idioms import checks, draws, repeat, view_of, write_to
from fxgen.grow.settings import Settings
from fxgen.program.contents import LAYOUTS
from fxgen.program.program import Program
from fxgen.program.records import WEIGHT_KINDS, Leaf, Step, Type
from fxgen.program.sizes import INPUT_SYMBOLS, is_static, symbol


class _Edit:
    """One random edit, at one step of a program. Each method named in the tables below is a kind of edit."""

    def __init__(self, program: Program, settings: Settings, rng: random.Random, focus: Focus) -> None:
        self.program, self.settings, self.rng, self.focus = program, settings, rng, focus
        weights = [6 if step.op in (focus.sites or focus.main_ops) else 1 for step in program.steps]
        self.position = rng.choices(range(len(weights)), weights)[0]
        self.step = program.steps[self.position]
        tensors = [leaf for leaf in program.leaves if leaf.kind != "layer" and leaf.fill != "control"]
        near = [leaf for leaf in tensors if leaf.id in self.step.operands]
        self.leaf = rng.choice(near * 2 + tensors) if tensors else Leaf(ANY_OPERAND, "input", Type((), "float32"))

    def done(self, program: Program, insertions: Mapping[int, Insertion] | None = None) -> Program:
        return rebuild(program, self.settings, self.rng, insertions)

    def change_step(self, **changes: Any) -> Program:
        step = replace(self.step, **changes)
        # A written call would override another operator, or another choice.
        changed = self.done(with_step(self.program, self.position, step if "operands" in changes else by_rule(step)))
        new = next((step for step in changed.steps if step.ids and step.ids[:1] == self.step.ids[:1]), None)
        copies = {step.results for step in self.program.steps if step.code == self.step.code and step is not self.step}
        if not (new and copies) or self.rng.random() < 0.3:
            return changed
        # A repeated subexpression stays one.
        record: dict[str, Any] = {"op": new.op, "operands": new.operands, "choices": new.choices}
        steps = (replace(step, **record) if step.results and step.results in copies else step for step in changed.steps)
        return self.done(replace(changed, steps=tuple(steps)))

    def change_leaves(self, change: Callable[[Leaf], Leaf], alone: float) -> Program:
        lone = self.rng.random() < alone
        return self.done(
            with_leaves(self.program, lambda leaf: None if lone and leaf is not self.leaf else change(leaf))
        )

    def insert(self, action: Callable[[Generator, Value], Mapping[int, int] | None], late: float = 0.0) -> Program:
        """Acts on the step's result just after it, or on an operand just before or after it."""
        on_result = self.step.ids and (not self.step.operands or self.rng.random() < 0.5)
        target = self.rng.choice(self.step.ids if on_result else self.step.operands or [ANY_OPERAND])
        position = self.position + bool(on_result or self.rng.random() < 0.3 + late)
        if self.rng.random() < late:
            position = self.rng.randint(position, len(self.program.steps))

        def insertion(b: Builder) -> Mapping[int, int] | None:
            if target not in b.values or not b.is_free(b.values[target]):
                raise Misfit
            return action(Generator(b, self.focus), b.values[target])

        return self.done(self.program, {position: insertion})

    def redraw_choice(self) -> Program:
        spelling = ("form", "by_position", "infix", "spread", "spelling")
        names = [name for name, _ in self.step.choices for _ in range(1 if name in spelling else 4)]
        dropped = self.rng.sample(names, min(len(names), self.rng.choice([1, 1, 2])))
        return self.change_step(choices=tuple(item for item in self.step.choices if item[0] not in dropped))

    def redraw_pair(self) -> Program:
        """A new choice in this step and in one next to it: a rewrite of two operators may need both."""
        self.program = self.redraw_choice()
        linked = [
            position
            for position, step in enumerate(self.program.steps)
            if {*step.ids} & {*self.step.operands} or {*step.operands} & {*self.step.ids}
        ]
        if not linked:
            return self.program
        self.position = self.rng.choice(linked)
        self.step = self.program.steps[self.position]
        return self.redraw_choice()

    def swap_operator(self) -> Program:
        rules, stem = self.settings.rules, self.step.op.partition("#")[0]
        family = rules[stem].family if stem in rules else ""
        kin = [name for name in self.settings.families.get(family, ()) if "#" not in name]
        names = self.rng.choice(
            [kin, [stem] * (stem in rules and stem != self.step.op) or kin, self.focus.ops or list(rules)]
        )
        return self.change_step(op=self.rng.choice(names or [self.step.op]))

    def swap_for_any(self) -> Program:
        names = self.rng.choice([self.focus.ops, self.settings.families.get("arithmetic"), None])
        return self.change_step(op=self.rng.choice(names or list(self.settings.rules)), choices=())

    def regrow(self) -> Program:
        """The same operators and wiring on new leaves: a jump that single edits would need luck to make."""
        leaves = {leaf.id for leaf in self.program.leaves}
        steps = [
            replace(
                step,
                operands=tuple(ANY_OPERAND if value in leaves else value for value in step.operands),
                choices=tuple(choice for choice in step.choices if self.rng.random() < 0.6),
            )
            for step in self.program.steps
        ]
        favour = {0: lambda b: setattr(b, "favourite_dtype", self.rng.choice(self.settings.dtypes[:6]))}
        return self.done(replace(self.program, steps=tuple(steps)), favour)

    def rewire(self) -> Program:
        operands = list(self.step.operands) or [ANY_OPERAND]
        others = [
            *operands,
            ANY_OPERAND,
            *(value for step in self.program.steps[: self.position] for value in step.ids),
        ]
        operands[self.rng.randrange(len(operands))] = self.rng.choice(others)
        return self.change_step(operands=tuple(operands if self.rng.random() < 0.7 else self.step.operands[::-1]))

    def alias_operands(self) -> Program:
        """The second operand becomes a view of the first."""
        first, view = (*self.step.operands, ANY_OPERAND)[0], ANY_OPERAND - 1  # no value has that id
        choices = dict(self.step.choices) | {"with_scalar": "False"}
        step = replace(self.step, operands=(first, view, *self.step.operands[2:]), choices=tuple(choices.items()))
        return self.done(
            with_step(self.program, self.position, step),
            {self.position: lambda b: {view: view_of(Generator(b, self.focus), b.value(first)).id}},
        )

    def derive_size(self) -> Program:
        """A leaf goes through an operator that makes other sizes of its own, such as `2 * n` or `n - 1`."""

        def insertion(b: Builder) -> Mapping[int, int]:
            leaf = b.value(self.leaf.id)
            name = self.rng.choice(["cat", "cat", "slice", "pad", "repeat"])
            return {leaf.id: b.apply(name, leaf, leaf, others=1)[0].id}

        return self.done(self.program, {0: insertion})

    def delete(self) -> Program:
        return self.done(bypassed(self.program, self.position))

    def trim(self) -> Program:
        """Only the step's neighbourhood: a smaller program is quicker, and its next edits land where they matter."""
        start, stop = max(self.position - self.rng.randint(0, 3), 0), self.position + self.rng.randint(1, 4)
        return self.done(cut_out(cut_out(self.program, stop, len(self.program)), 0, start))

    def expose(self) -> Program:
        values = [*self.step.ids, *self.step.ids, *self.step.reads]
        layers = {leaf.id for leaf in self.program.leaves if leaf.kind == "layer"}
        extra = [value for value in self.rng.sample(values, min(len(values), 1)) if value not in layers]
        return self.done(replace(self.program, outputs=(*self.program.outputs, *extra)))

    def hide(self) -> Program:
        hidden = self.rng.choice(self.program.outputs)
        return self.done(replace(self.program, outputs=tuple(v for v in self.program.outputs if v != hidden)))

    def seal_outputs(self) -> Program:
        def insertion(b: Builder) -> Mapping[int, int]:
            return {value: seal(b, b.value(value)).id for value in self.program.outputs}

        return self.done(self.program, {len(self.program.steps): insertion})

    def second_user(self) -> Program:
        return self.insert(lambda g, value: g.attempt(lambda: g.single(value)), late=0.5)  # type: ignore[func-returns-value]

    def splice(self) -> Program:
        def action(g: Generator, value: Value) -> Mapping[int, int]:
            shy = ["neg", "transpose", "clone", "to", "t", "slice", "expand", "unsqueeze", "mul", "view", "contiguous"]
            results = g.single(value) if g.rng.random() < 0.5 else g.builder.apply(g.rng.choice(shy), value)
            return {value.id: results[0].id} if results else {}

        return self.insert(action)

    def write(self) -> Program:
        """A write to what the step reads or makes, near enough to come between it and its neighbours."""
        if not self.settings.mutation:
            return self.program
        frozen = {leaf.id for leaf in self.program.leaves if leaf.kind in WEIGHT_KINDS and leaf.id in self.step.reads}
        self.program = with_leaves(
            self.program, lambda leaf: replace(leaf, kind="buffer") if leaf.id in frozen else None
        )
        if not self.step.operands or self.rng.random() < 0.55:
            return self.insert(lambda g, value: write_to(g, value, 0.5), late=0.6)  # type: ignore[func-returns-value]

        # Just after the step has read it: where a rewrite that moves or reuses the step would read it again.
        def insertion(b: Builder) -> None:
            write_to(Generator(b, self.focus), b.value(self.rng.choice(self.step.operands)), 0.6)

        return self.done(self.program, {self.position + 1: insertion})

    def view_flat(self) -> Program:
        """`view` fails on the wrong strides, which is how a changed layout shows."""

        def insertion(b: Builder) -> None:
            target = b.value(self.rng.choice(self.step.ids or [ANY_OPERAND]))
            seal(b, b.apply("view", target, way="flat")[0])

        return self.done(self.program, {self.position + 1: insertion})

    def duplicate(self) -> Program:
        return self.done(self.program, {self.position + 1: lambda b: repeat(Generator(b, self.focus), self.step)})  # type: ignore[func-returns-value]

    def share(self) -> Program:
        """The step again on another operand, so that its weights have a second user."""

        def insertion(b: Builder) -> None:
            first = b.values.get(self.step.operands[0]) if self.step.operands else None
            if first is None or first.scalar:
                raise Misfit
            operands = (b.fresh(first.shape, first.dtype, 0).id, *self.step.operands[1:])
            b.replay(Step(self.step.op, operands=operands, choices=self.step.choices))

        return self.done(self.program, {self.rng.randint(self.position + 1, len(self.program.steps)): insertion})

    def add_draws(self) -> Program:
        return self.done(self.program, {self.position: lambda b: draws(Generator(b, self.focus))})  # type: ignore[func-returns-value]

    def add_checks(self) -> Program:
        return self.done(self.program, {self.position: lambda b: checks(Generator(b, NO_FOCUS))})  # type: ignore[func-returns-value]

    def mask_rows(self) -> Program:
        """Gives a leaf a leading size that depends on data."""

        def insertion(b: Builder) -> Mapping[int, int]:
            (rows,) = b.apply("masked_select", b.value(self.leaf.id), way="rows")
            return {self.leaf.id: rows.id}

        return self.done(self.program, {0: insertion})

    def grow(self) -> Program:
        return self.done(self.program, {self.position + 1: lambda b: Generator(b, self.focus).move()})  # type: ignore[func-returns-value]

    def retype(self) -> Program:
        old, new = self.leaf.type.dtype, self.rng.choice([*self.settings.dtypes, *self.settings.dtypes[:5]])

        def change(leaf: Leaf) -> Leaf:
            return replace(leaf, type=Type(leaf.type.shape, new)) if leaf.type.dtype == old else leaf

        if self.rng.random() < 0.5:
            return self.change_leaves(change, alone=0.7)
        # Casts to it too, or they would stop matching their neighbours.
        spelled = {("dtype", repr(old)): ("dtype", repr(new))}
        steps = (replace(step, choices=tuple(spelled.get(c, c) for c in step.choices)) for step in self.program.steps)
        return self.done(with_leaves(replace(self.program, steps=tuple(steps)), change))

    def resize(self) -> Program:
        shape = self.leaf.type.shape or (2,)
        old = self.rng.choice(shape)
        symbols = [symbol(name) for name in INPUT_SYMBOLS[:2]] * 2 * self.settings.symbolic
        new = self.rng.choice([1, 1, 0, 2, 3, 4, 5, 6, *shape, *symbols])

        def change(leaf: Leaf) -> Leaf:
            if leaf.kind != "input" and not is_static(new):
                return leaf
            return resized(leaf, lambda size: new if size == old else size)

        return self.change_leaves(change, alone=0.35)

    def rebind(self) -> Program:
        """Other sizes in the example: often one that equals another size by accident."""
        bindings = dict(self.program.bindings)
        names = [name for name in bindings if name in INPUT_SYMBOLS]
        if not names:
            return self.resize()
        other = bindings[self.rng.choice(names)]
        bindings[self.rng.choice(names)] = min(self.rng.choice([other, other, other + 1, 2 * other, 2, 3, 4, 1]), 6)
        return self.done(replace(self.program, bindings=tuple(bindings.items())))

    def reshape_leaf(self) -> Program:
        """One size of one leaf: it then broadcasts, or is broadcast to, or stops being square."""
        shape = list(self.leaf.type.shape or (1,))
        shape[self.rng.randrange(len(shape))] = self.rng.choice([1, 1, 2, 3, 5, 8])
        return self.change_leaves(lambda leaf: replace(leaf, type=Type(tuple(shape), leaf.type.dtype)), alone=1)

    def rerank(self) -> Program:
        old = self.leaf.type.shape or ()
        new = self.rng.choice([(), (), old[1:], (1, *old), (2, *old), (*old[:1], *old), old[::-1], (*old[:-1], 1)])[:4]

        def change(leaf: Leaf) -> Leaf:
            return replace(leaf, type=Type(new, leaf.type.dtype)) if leaf.type.shape == old else leaf

        return self.change_leaves(change, alone=0.6)

    def relayout(self) -> Program:
        layout = self.rng.choice([*LAYOUTS, "transposed", "transposed"])
        return self.change_leaves(lambda leaf: replace(leaf, layout=layout) if leaf.fill == "normal" else leaf, 0.6)

    def rekind(self) -> Program:
        kind = self.rng.choice(["input", *WEIGHT_KINDS])
        fill = self.rng.choice(["normal"] * 3 + ["ties", "zeros", "ones"] * (kind != "input"))
        return self.change_leaves(
            lambda leaf: replace(leaf, kind=kind, fill=fill) if leaf.fill == "normal" else leaf, 1
        )

    def switch_mode(self) -> Program:
        return self.done(replace(self.program, training=not self.program.training))


# These keep a pattern, and change what a rewrite of it may have failed to look at.
_ATTRIBUTE_EDITS = {
    _Edit.redraw_choice: 10, _Edit.redraw_pair: 5, _Edit.retype: 5, _Edit.resize: 3, _Edit.reshape_leaf: 2,
    _Edit.rerank: 4, _Edit.relayout: 2, _Edit.rekind: 1.5, _Edit.switch_mode: 0.7, _Edit.rebind: 1,
    _Edit.swap_operator: 3, _Edit.regrow: 2.5,
}  # fmt: skip
# These change what surrounds it.
_STRUCTURE_EDITS = {
    _Edit.rewire: 2, _Edit.delete: 1, _Edit.expose: 4, _Edit.hide: 1, _Edit.second_user: 3, _Edit.splice: 4,
    _Edit.write: 8, _Edit.view_flat: 3, _Edit.duplicate: 1.5, _Edit.share: 1.5, _Edit.grow: 1, _Edit.trim: 2,
    _Edit.add_draws: 1, _Edit.seal_outputs: 1.5, _Edit.alias_operands: 2.5,
}  # fmt: skip
_MIXES = ((1, 0), (2, 0), (2, 0), (3, 0), (4, 0), (0, 1), (0, 1), (1, 1), (2, 1), (0, 2), (1, 2))  # how many of each


def _symbolised(program: Program, settings: Settings, rng: random.Random) -> Program:
    """The program with one or two of its inputs' sizes made symbolic, at the values that they had."""
    inputs = [leaf for leaf in program.input_leaves() if leaf.fill != "control"]
    fixed = sorted({size for leaf in inputs for size in leaf.type.shape or () if is_static(size) and size > 1})
    free = [name for name in INPUT_SYMBOLS if name not in dict(program.bindings)]
    if not (fixed and settings.symbolic):
        return program
    names = dict(zip(rng.sample(fixed, min(len(fixed), rng.choice([1, 1, 2]))), free))
    # Sometimes only in the leading dimension, as a batch size is: the same size elsewhere is then a coincidence.
    reach = rng.choice([1, MAX_RANK, MAX_RANK])

    def change(leaf: Leaf) -> Leaf | None:
        shape = [symbol(names[n]) if n in names and d < reach else n for d, n in enumerate(leaf.type.shape or ())]
        return replace(leaf, type=Type(tuple(shape), leaf.type.dtype)) if leaf.kind == "input" else None

    bindings = (*program.bindings, *((name, size) for size, name in names.items()))
    changed = rebuild(with_leaves(replace(program, bindings=bindings), change), settings, rng)
    return changed if len(changed) >= settings.min_ops else program


def made_dynamic(program: Program, settings: Settings, rng: random.Random, focus: Focus = NO_FOCUS) -> Program:
    """The program with symbolic sizes, a size that depends on data, or a check."""
    if not settings.data_dependent or rng.random() < 0.6:
        program = _symbolised(program, settings, rng)
        edit = _Edit.derive_size if rng.random() < 0.4 else None
    else:
        edit = rng.choice([_Edit.mask_rows, _Edit.add_checks])
    changed = edit(_Edit(program, settings, rng, focus)) if edit and program.steps else program
    return changed if len(changed) >= settings.min_ops else program


def variations(program: Program, settings: Settings, rng: random.Random, focus: Focus, count: int) -> Iterator[Program]:
    """The program after a few edits: `count` ways if those are to its attributes alone, else one."""
    attributes, structure = rng.choice(_MIXES)
    for _ in range(1 if structure else count):
        edits = rng.choices(list(_STRUCTURE_EDITS), list(_STRUCTURE_EDITS.values()), k=structure)
        edits += rng.choices(list(_ATTRIBUTE_EDITS), list(_ATTRIBUTE_EDITS.values()), k=attributes)
        if rng.random() < focus.swaps:
            edits = [_Edit.swap_for_any]
        varied = program
        for edit in edits:
            edited = edit(_Edit(varied, settings, rng, focus)) if varied.steps else varied
            if len(edited.steps) >= max(settings.min_ops, 1) and any(edited.input_leaves()):
                varied = edited
        yield varied


def vary(program: Program, settings: Settings, rng: random.Random, focus: Focus = NO_FOCUS) -> Program:
    return next(variations(program, settings, rng, focus, 1))
