"""Shrinks a program while it keeps failing."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from fxgen.edit.rebuilding import bypassed, cut_out, rebuild, resized, with_leaves, with_step
from fxgen.grow.builder import SIMPLEST
from fxgen.grow.settings import Settings
from fxgen.program.calls import Call, satisfied
from fxgen.program.records import Leaf, Program, Type
from fxgen.program.rendering import classes
from fxgen.program.sizes import is_static, substitute


def _complexity(program: Program) -> tuple[int, ...]:
    """Every accepted candidate lowers this, so reduction ends."""
    shapes = [leaf.type.shape or () for leaf in program.leaves]
    oddities = sum(
        (leaf.type.dtype != "float32")
        + (leaf.layout != "contiguous")
        + (leaf.kind != "input")
        + leaf.keyword
        + bool(leaf.name)
        for leaf in program.leaves
    )
    oddities += sum(bool(step.scope) for step in program.steps) + program.training + (program.container != "tuple")
    oddities += sum(not is_static(size) for shape in shapes for size in shape)
    text = sum(len(step.code) for step in program.steps) + sum(len(leaf.code) for leaf in program.leaves)
    return len(program.steps), len(program.outputs), oddities, len(program.leaves), sum(map(len, shapes)), text


def _without_dead_steps(program: Program) -> Program:
    live, steps = set(program.outputs), []
    for step in reversed(program.steps):
        if live.intersection(step.ids):
            live.update(step.operands)
            steps.append(step)
    return replace(program, steps=tuple(reversed(steps)))


def _fewer_steps(program: Program) -> Iterator[Program]:
    count = len(program.steps)
    for output in program.outputs:
        yield _without_dead_steps(replace(program, outputs=(output,)))
    width = count // 2
    while width >= 1:
        yield from (cut_out(program, start, start + width) for start in reversed(range(0, count, width)))
        width //= 2
    for position, step in enumerate(program.steps):
        yield from (bypassed(program, position, operand) for operand in range(min(len(step.operands), 2)))
        yield cut_out(program, position, position + 1, "buffer")
        for layout in ("transposed", "sliced"):
            cut = cut_out(program, position, position + 1)
            yield with_leaves(cut, lambda leaf: replace(leaf, layout=layout) if leaf.id in step.ids else None)  # noqa: B023


def _at_example_sizes(program: Program) -> Callable[[Leaf], Leaf]:
    bindings = dict(program.bindings)
    return lambda leaf: resized(leaf, lambda size: substitute(size, bindings))


def _fixed_sizes(program: Program) -> Iterator[Program]:
    yield with_leaves(program, _at_example_sizes(program))


def _plainer(program: Program) -> Iterator[Program]:
    unscoped = tuple(replace(step, scope="") for step in program.steps)
    changes: list[Callable[[Leaf], Leaf]] = [
        _at_example_sizes(program),
        lambda leaf: replace(leaf, layout="contiguous", keyword=False, name=""),
        lambda leaf: replace(leaf, type=Type(leaf.type.shape, "float32")) if leaf.fill == "normal" else leaf,
        lambda leaf: replace(leaf, kind="input") if leaf.fill == "normal" else leaf,
    ]
    yield with_leaves(
        with_leaves(replace(program, steps=unscoped, container="tuple", training=False), changes[0]), changes[1]
    )
    yield from (replace(program, steps=unscoped), replace(program, container="tuple"), replace(program, training=False))
    yield from (with_leaves(program, change) for change in changes)
    for position in range(len(program.outputs)):
        yield replace(program, outputs=program.outputs[:position] + program.outputs[position + 1 :])
    for target in program.leaves:
        for change in changes[1:]:
            yield with_leaves(program, lambda leaf: change(leaf) if leaf is target else None)  # noqa: B023


def _simpler_choices(program: Program) -> Iterator[Program]:
    for position, step in enumerate(program.steps):
        for chosen, _ in step.choices:
            choices = tuple((name, SIMPLEST if name == chosen else text) for name, text in step.choices)
            yield with_step(program, position, replace(step, choices=choices))


def reduce(program: Program, settings: Settings, fails: Callable[[Program], bool], stop: Callable[[], bool]) -> Program:
    """The smallest program found for which `fails` holds, before `stop` says that time is up."""
    settings = replace(settings, max_ops=max(settings.max_ops, len(program)))
    tried: set[str] = set()

    def improve(candidates: Iterator[Program]) -> Program | None:
        for edited in candidates:
            if stop():
                return None
            candidate = rebuild(edited, settings, random.Random(0), keep_new=False)
            if _complexity(candidate) >= _complexity(program) or not satisfied(candidate, Call(candidate.bindings)):
                continue
            key = classes(candidate, "cpu") + repr(candidate.leaves)
            if key not in tried:
                tried.add(key)
                if fails(candidate):
                    return candidate
        return None

    # Plainer programs capture faster, and may in turn let more steps go.
    for candidates in (_fixed_sizes, _fewer_steps, _plainer, _fewer_steps, _simpler_choices):
        while smaller := improve(candidates(program)):
            program = smaller
    return program
