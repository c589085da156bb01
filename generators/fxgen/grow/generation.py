"""Random programs: a few sizes and dtypes drawn per program, then moves, then outputs."""

from __future__ import annotations

import random
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from fxgen.grow import block_table, flows, modules
from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.chooser import NO_FOCUS, Focus, RulePicker
from fxgen.grow.depth import deepen
from fxgen.grow.dice import Dice, weighted
from fxgen.grow.idioms import IDIOMS
from fxgen.grow.settings import Settings
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type
from fxgen.program.signature import tensor_inputs
from fxgen.program.sizes import INPUT_SYMBOLS, is_static, symbol, symbols_in, symbols_named_in

SMALL = 20  # steps. Longer programs are grown to a size, and some of them deep
_DEEP_SHARE = 0.5
_OF_SIZES = ("relations", "computed_sizes")
_CONTAINERS = ("tuple",) * 7 + ("dict", "list", "nested", "dict")


class Generator(RulePicker):
    """Extends a builder with moves: single operators and idioms."""

    def __init__(self, builder: Builder, focus: Focus) -> None:
        super().__init__(builder, focus)
        rng = self.rng
        self.by_name = idioms = {
            name: idiom for name, idiom in IDIOMS.items() if getattr(builder.settings, idiom.needs, True)
        }
        self.idioms = [idiom.run for idiom in idioms.values()]
        # Idioms get a swarm too: a program that leans on one or two combines them, as bugs about effects need.
        leaning = rng.sample(
            [name for name in idioms if name not in _OF_SIZES and idioms[name].weight], rng.choice([0, 0, 1, 2])
        )
        pulls = {"block": block_table.odds(focus.main_ops)[-1], "positions": flows.pull(focus.main_ops)}
        # A search that asks for few symbolic programs wants its own operators in them, and not work on sizes.
        symbolic = not all(map(is_static, builder.size_pool))
        pulls |= dict.fromkeys(_OF_SIZES, 2 * focus.symbolic if symbolic else 0.05)
        weights = (
            (25 if name in leaning else idiom.weight * pulls.get(name, 1)) * focus.idioms.get(name, 1)
            for name, idiom in idioms.items()
        )
        self.idiom_weights = list(accumulate(weights))
        self.nesting = rng.choice([0, 0, 0.2, 0.5])

    def move(self) -> None:
        if self.rng.random() < self.nesting:
            self.enter_scope()
        # Every finished step is valid, so a cut-off idiom is a near miss.
        with suppress(Misfit):
            if self.rng.random() < 0.5:
                self.single()
            else:
                weighted(self.rng, self.idioms, self.idiom_weights)(self)


def _start(settings: Settings, rng: random.Random, focus: Focus) -> Builder:
    values = rng.sample([2, 3, 4, 5], 3)
    # Sizes that are equal only in the example, or that torch takes for constants.
    if (roll := rng.random()) < 0.25:
        values[1] = rng.choice([values[0], values[0], values[0] + 1, 2 * min(values[0], 3)])
    elif roll < 0.37:
        values[rng.randrange(3)] = rng.choice([1, 1, 0])
    b = Builder(settings, rng, dict(zip(INPUT_SYMBOLS, [*values, 4, 2, 3])), rng.random() < 0.25)
    # Few distinct sizes, so that operands meet and a confused dimension can go unnoticed by shape.
    b.size_pool = rng.choice(
        [[2, 3, 4], [2, 3, 4], [2, 3, 4, 1], [3], [2, 4], [2, 3, 1, 5, 6], [2, 3, 4, 1, 3, 0], [4, 6, 8, 2]]
    )
    if settings.symbolic and rng.random() < focus.symbolic:
        s0, s1, s2, *_ = symbols = list(map(symbol, INPUT_SYMBOLS))
        other = rng.choice([s1, s2, s0 + s1, 2 * s0, 2 * s0, s0 + 1, 2 * s1 + 1])
        b.size_pool = symbols if rng.random() < 0.32 else [*b.size_pool[:2], s0, s0, s1, other, other]
        b.declared = rng.choice(["auto"] * 4 + ["named", "named", "bounded", "bounded", "unbacked"])
    b.favourite_dtype = b.dtype(dt.ALL[1:] + dt.COMPLEX) if rng.random() < 0.4 else "float32"
    b.odd_layouts = rng.choice([0.05, 0.1, 0.6])
    b.quirks = rng.choice([0, 0, 0.3, 0.9])
    return b


def unused(b: Builder) -> list[int]:
    """Tensors that nothing reads after they were made or last written to."""
    pending: dict[int, None] = {}
    for step in b.steps:
        only_measures = step.effects.lender is not None and step.results[0][1].shape is None
        for value in () if only_measures else step.reads:
            pending.pop(value, None)
        if step.writes is not None and step.writes not in b.leaves:
            pending[step.writes] = None
        else:
            for value, kind in step.results:
                if kind.shape is not None:
                    pending[value] = None
    return [value for value in pending if value not in b.abandoned]


def _bound(b: Builder, leaf: Leaf) -> Leaf:
    """An edit may model a new leaf on a control input. It sets no symbol, and holds the ones that a probe gave it."""
    return replace(leaf, fill="ones") if leaf.fill == "control" and f"u{leaf.id}" not in b.bindings else leaf


def assemble(b: Builder, outputs: Iterable[int], container: str, imports: Iterable[str] = ()) -> Program:
    """The builder's program, without the leaves and symbols that nothing uses."""
    outputs = tuple(value for value in outputs if value in b.values and not b.values[value].scalar)
    if not outputs:
        tensors = [value for value in b.pool if not value.scalar]
        outputs = ((tensors[-1] if tensors else b.fresh((2,), "float32", 0)).id,)
    used = {value for step in b.steps for value in (*step.reads, step.writes)} | set(outputs)
    leaves = [_bound(b, leaf) for leaf in b.leaves.values() if leaf.id in used]
    symbols = {name for leaf in leaves for size in leaf.type.shape or () for name in symbols_in(size)}
    symbols |= {f"u{leaf.id}" for leaf in leaves if leaf.fill == "control"}
    symbols.update(symbols_named_in(" ".join([step.condition for step in b.steps])))
    needed = [line for step in b.steps for line in b.rules_used[step.op].imports]
    program = Program(
        tuple(leaves),
        tuple(b.steps),
        outputs,
        container,
        b.training,
        tuple(sorted(item for item in b.bindings.items() if item[0] in symbols)),
        tuple(sorted(item for item in b.minimums.items() if item[0] in symbols)),
        tuple(dict.fromkeys([*imports, *needed])),
        b.settings.finite,
    )
    # A capture is told of symbolic sizes argument by argument, so such a program takes only tensors.
    is_fixed = not (symbols or any(step.effects.data_dependent for step in b.steps))
    return program if is_fixed and not b.settings.tensor_inputs else tensor_inputs(program)


def seal(b: Builder, value: Value) -> Value:
    """The value through one more operator. Careful passes leave alone what an output may alias."""
    name = "logical_not" if value.dtype == "bool" else b.rng.choice(["neg", "mul", "add"])
    with suppress(Misfit):
        return b.apply(name, value, with_scalar=True, scalar=3, alpha=OMIT)[0]
    return value


def _outputs(b: Builder, rng: random.Random) -> list[int]:
    sinks = unused(b)
    if rng.random() < 0.35:
        sinks = [seal(b, b.values[value]).id if b.values[value].base != value else value for value in sinks]
    outputs = [value for value in sinks if value == sinks[-1] or rng.random() > 0.05]
    # A second use of an intermediate, or an input or weight handed back.
    while b.pool and rng.random() < 0.2:
        outputs.append(rng.choice(b.pool).id)
    return outputs


def generate(settings: Settings, seed: int, moves: Iterable[int], focus: Focus = NO_FOCUS, size: int = 0) -> Program:
    """The program for a seed and one integer a move. Dropping a move leaves the others much as they were.

    The seed gives further moves until the program has `size` steps, and at least the settings' `min_ops`.
    """
    rng = Dice(seed)
    b = _start(settings, rng, focus)
    generator = Generator(b, focus)
    if focus.openings and (opening := generator.by_name.get(rng.choice(focus.openings))):
        generator.attempt(lambda: opening.run(generator))
    for move in moves:
        if b.full:
            break
        rng.seed(move << 32 | seed)
        generator.move()
    rng.seed(seed + 1)
    size = max(size, settings.min_ops)
    if size > SMALL and rng.random() < _DEEP_SHARE:
        deepen(generator, size)
    for _ in range(50 * size):
        if len(b.steps) >= size:
            break
        generator.move()
    if len(b.steps) < settings.min_ops:
        raise ValueError(f"can't build a program from the operators {', '.join(settings.rules)}: none of them fits")
    if rng.random() < 0.7:
        modules.gather_layers(b)
    return with_input(assemble(b, _outputs(b, rng), rng.choice(_CONTAINERS)), settings)


def with_input(program: Program, settings: Settings) -> Program:
    """The program, with a plain unused input if it has none. Most capture routes, and most passes, expect one."""
    if any(program.input_leaves()):
        return program
    leaf = Leaf(max(program.types()) + 1, "input", Type((2,), settings.dtypes[0]))
    return replace(program, leaves=(*program.leaves, leaf))


def random_program(settings: Settings, rng: random.Random, focus: Focus = NO_FOCUS, moves: int = 5) -> Program:
    return generate(settings, rng.getrandbits(32), [rng.getrandbits(24) for _ in range(moves)], focus)
