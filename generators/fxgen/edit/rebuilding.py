"""Surgery on a program. Its steps are then replayed through their rules, so the result is valid again."""

import ast
import random
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fxgen.edit.written import REGISTERED, Editor
from fxgen.grow.builder import ANY_OPERAND, Builder, Misfit
from fxgen.grow.generation import assemble, unused
from fxgen.grow.settings import Settings
from fxgen.ops.registered import rules_for
from fxgen.program import dtypes as dt
from fxgen.program.contents import LAYOUTS
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.sizes import INPUT_SYMBOLS, depends_on_data, is_static

# Runs before the step at a position. It may give values that later steps should read in place of others.
Insertion = Callable[[Builder], Mapping[int, int] | None]


def _scalars(program: Program) -> list[Any]:
    found = []
    for text in (text for step in program.steps for name, text in step.choices if name in ("scalar", "value")):
        with suppress(ValueError):
            found.append(ast.literal_eval(text))
    return [value for value in found if type(value) in (int, float)]


def with_rules_of(program: Program, settings: Settings) -> Settings:
    """With the rules of the registered operators in the program, which are made only when they are asked for."""
    missing = [REGISTERED.fullmatch(step.op) for step in program.steps if step.op not in settings.rules]
    found = [rules_for("{namespace}::{name}.{overload}".format_map(match.groupdict())) for match in missing if match]
    return replace(settings, rules=dict(ChainMap(*found)) | dict(settings.rules)) if found else settings  # type: ignore[arg-type]


def replayed(
    program: Program, settings: Settings, rng: random.Random, insertions: Mapping[int, Insertion] | None = None
) -> tuple[Editor, dict[int, int]]:
    """A builder that has made the program's steps again, and the values that insertions put in place of others."""
    settings = with_rules_of(program, settings)
    b = Editor(settings, rng, dict(zip(INPUT_SYMBOLS, (3, 4, 2, 5, 3, 2))) | dict(program.bindings), program.training)
    b.next_id, b.scalars = max(program.types(), default=-1) + 1, _scalars(program)
    for leaf in program.leaves:
        b.add_leaf(leaf)
    b.size_pool = [size for leaf in program.leaves for size in leaf.type.shape or ()] + [2, 3]
    moved: dict[int, int] = {}
    for position, step in enumerate([*program.steps, None]):
        with suppress(Misfit):
            if insertions and position in insertions:
                b.scope = step.scope if step else ""
                moved |= insertions[position](b) or {}
        with suppress(Misfit):
            if step:
                b.replay(replace(step, operands=tuple(moved.get(value, value) for value in step.operands)))
    return b, moved


def rebuild(
    program: Program,
    settings: Settings,
    rng: random.Random,
    insertions: Mapping[int, Insertion] | None = None,
    keep_new: bool = True,
) -> Program:
    """Replays an edited program. With `keep_new`, values that the edit left unread become outputs."""
    b, moved = replayed(program, settings, rng, insertions)
    outputs = [moved.get(value, value) for value in program.outputs]
    if keep_new:
        read = {value for step in program.steps for value in step.reads}
        dead = {value for step in program.steps for value in step.ids} - read
        outputs += [value for value in unused(b) if value not in outputs and value not in dead]
    return assemble(b, outputs, program.container, program.imports)


def with_step(program: Program, position: int, *steps: Step) -> Program:
    return replace(program, steps=(*program.steps[:position], *steps, *program.steps[position + 1 :]))


def with_leaves(program: Program, change: Callable[[Leaf], Leaf | None]) -> Program:
    """`change` applied to the tensor leaves; None keeps a leaf as it is."""
    leaves = (
        leaf if leaf.kind == "layer" or leaf.fill == "control" else change(leaf) or leaf for leaf in program.leaves
    )
    return replace(program, leaves=tuple(map(_consistent, leaves)))


def _consistent(leaf: Leaf) -> Leaf:
    if not all(map(is_static, leaf.type.shape or ())):
        leaf = replace(leaf, kind="input")
    else:
        leaf = leaf if leaf.declared == "auto" else replace(leaf, declared="auto")
    if leaf.kind == "parameter" and leaf.type.dtype not in dt.FLOATS:
        leaf = replace(leaf, kind="buffer")
    if leaf.kind != "input" and leaf.layout not in LAYOUTS[:2]:
        leaf = replace(leaf, layout=LAYOUTS[0])
    return leaf


def resized(leaf: Leaf, change: Callable[[Any], Any]) -> Leaf:
    return replace(leaf, type=Type(tuple(map(change, leaf.type.shape or ())), leaf.type.dtype))


def bypassed(program: Program, position: int, operand: int = 0) -> Program:
    """Without a step: what read its results reads one of its operands. Needs a rebuild."""
    step = program.steps[position]
    layers = {leaf.id for leaf in program.leaves if leaf.kind == "layer"}
    sources = [value for value in step.operands[operand:] if value not in layers] or [ANY_OPERAND]
    moved = dict.fromkeys(step.ids, sources[0])
    steps = [replace(s, operands=tuple(moved.get(v, v) for v in s.operands)) for s in program.steps if s is not step]
    return replace(program, steps=tuple(steps), outputs=tuple(moved.get(value, value) for value in program.outputs))


def cut_out(program: Program, start: int, stop: int, kind: str = "input") -> Program:
    """Without some steps: leaves stand in for their results, and what they read becomes an output."""
    gone, rest = program.steps[start:stop], program.steps[:start] + program.steps[stop:]
    made = {value for step in rest for value in step.ids}
    still_read = {value for step in rest for value in step.operands}
    leaves = [
        Leaf(value, kind, type_, seed=value)
        for step in gone
        for value, type_ in step.results
        if value in still_read and type_.shape is not None and not any(map(depends_on_data, type_.shape))
    ]
    outputs = [value for value in program.outputs if not any(value in step.ids for step in gone)]
    outputs += [
        value for step in gone for value in step.reads if value in made and value not in {*still_read, *outputs}
    ]
    return with_leaves(
        replace(program, leaves=(*program.leaves, *leaves), steps=rest, outputs=tuple(outputs)), lambda _: None
    )


def only_for(output: int, program: Program) -> Program:
    """With this one output, and the steps that it needs. Needs a rebuild."""
    live, steps = {output}, []
    for step in reversed(program.steps):
        if live.intersection(step.ids):
            live.update(step.operands)
            steps.append(step)
    return replace(program, steps=tuple(reversed(steps)), outputs=(output,))


def without_step(program: Program, position: int, bypass: bool, settings: Settings, rng: random.Random) -> Program:
    edited = bypassed(program, position) if bypass else cut_out(program, position, position + 1)
    return rebuild(edited, settings, rng, keep_new=False)


def _renumbered(program: Program, offset: int) -> Program:
    """With other ids. Its steps' operations are stale until a rebuild."""
    steps = [
        replace(
            step,
            results=tuple((value + offset, kind) for value, kind in step.results),
            operands=tuple(value + offset for value in step.operands),
        )
        for step in program.steps
    ]
    return replace(
        program,
        leaves=tuple(replace(leaf, id=leaf.id + offset) for leaf in program.leaves),
        steps=tuple(steps),
        outputs=tuple(value + offset for value in program.outputs),
        bindings=tuple((f"u{int(name[1:]) + offset}" if name[0] == "u" else name, v) for name, v in program.bindings),
    )


def side_by_side(programs: Sequence[Program], settings: Settings, rng: random.Random) -> Program:
    """One program that does the work of several, as far as `max_ops` allows: a capture has a high fixed cost."""
    joined = programs[0]
    for program in programs[1:]:
        if len(joined) + len(program) <= settings.max_ops:
            other = _renumbered(program, max(joined.types()) + 1)
            parts = {name: getattr(joined, name) + getattr(other, name) for name in ("leaves", "steps", "outputs")}
            joined = replace(joined, bindings=other.bindings + joined.bindings, **parts)
    return joined if joined is programs[0] else rebuild(joined, settings, rng, keep_new=False)
