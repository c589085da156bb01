"""Shrinks a program while it keeps failing."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from fxgen.edit import oddities
from fxgen.edit.rebuilding import bypassed, cut_out, only_for, rebuild, with_leaves, with_step
from fxgen.grow.builder import SIMPLEST
from fxgen.grow.settings import Settings
from fxgen.program.calls import Call, satisfied
from fxgen.program.program import Program
from fxgen.program.rendering import classes


def _complexity(program: Program, settings: Settings) -> tuple[int, ...]:
    """Every accepted candidate lowers this, so reduction ends."""
    ranks = sum(len(leaf.type.shape or ()) for leaf in program.leaves)
    text = sum(len(step.code) for step in program.steps) + sum(len(leaf.code) for leaf in program.leaves)
    return len(program.steps), len(program.outputs), oddities.count(program, settings), len(program.leaves), ranks, text


def _fewer_steps(program: Program) -> Iterator[Program]:
    count = len(program.steps)
    for output in program.outputs:
        yield only_for(output, program)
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


def _fixed_sizes(program: Program) -> Iterator[Program]:
    yield oddities.at_example_sizes(program)


def _plainer(program: Program, settings: Settings) -> Iterator[Program]:
    removals = [removal.edit for removal in oddities.removals(program, settings)]
    plainest = program
    for remove in removals:
        plainest = remove(plainest)
    yield plainest
    yield from (remove(program) for remove in removals)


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
            simpler = _complexity(candidate, settings) < _complexity(program, settings)
            if not (simpler and satisfied(candidate, Call(candidate.bindings))):
                continue
            key = classes(candidate, "cpu") + repr(candidate.leaves)
            if key not in tried:
                tried.add(key)
                if fails(candidate):
                    return candidate
        return None

    # Plainer programs capture faster, and may in turn let more steps go. An oddity may have served only those.
    plainer = partial(_plainer, settings=settings)
    for candidates in (_fixed_sizes, _fewer_steps, plainer, _fewer_steps, _simpler_choices, plainer):
        while smaller := improve(candidates(program)):
            program = smaller
    return program
