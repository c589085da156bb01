"""Programs from the patterns that a pass declares to Inductor's matcher or to FX's subgraph rewriter."""

import random
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx

from fxgen import Program
from fxgen.toolkit import Settings, import_outline, outline_of_entry, side_by_side, suited_to, targets_in
from fxlab.judge.trial import quiet
from fxlab.search.declared.finding import declarations_of
from fxlab.search.fixed_programs import plain_program
from fxlab.subjects.subject import Subject

_FEW = 8  # patterns, which are all built at once, in several ways each
_WAYS = 3
_A_PROGRAM = 3  # how many share one, where there are many: a capture has a high fixed cost
_ROOM = 120  # steps, for programs whose length isn't known yet
_LARGEST = 2**16  # elements in one of their tensors
# Their kernels are for one backend, and trust their arguments.
_BACKENDS = frozenset(("mkldnn", "mkldnn_prepacked", "mkl", "onednn", "quantized", "_c10d_functional", "symm_mem"))

Admits = Callable[[Program], bool]


class Pattern(NamedTuple):
    targets: list[Any]  # the functions and operators in it
    outline: Callable[[int], Any]  # by seed


def _of_graph(graph: fx.Graph) -> Pattern:
    targets = [node.target for node in graph.nodes if node.op in ("call_function", "call_method")]
    return Pattern(targets, lambda seed: graph)


def _of_entry(entry: Any) -> Pattern:
    return Pattern(targets_in(entry.pattern), partial(outline_of_entry, entry))


def patterns_of(subject: Subject) -> list[Pattern]:
    tables, graphs = declarations_of(subject)
    # A table lists an entry once for each operator that it may end in.
    entries = {id(entry): entry for table in tables for listed in table.patterns.values() for entry in listed}
    patterns = [*map(_of_entry, entries.values()), *map(_of_graph, graphs)]
    return [each for each in patterns if not any(getattr(op, "namespace", "") in _BACKENDS for op in each.targets)]


def built(pattern: Pattern, settings: Settings, seed: int) -> Program | None:
    """None if no values were found for its wildcards."""
    with suppress(Exception), quiet(), warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
        return import_outline(pattern.outline(seed), settings, seed)
    return None


def _several(patterns: Sequence[Pattern], start: int, settings: Settings, admits: Admits) -> Program:
    """Some patterns side by side. If none of its own can be built, it takes one of those that follow."""
    programs: list[Program] = []
    for offset in range(_FEW):
        if programs and offset >= _A_PROGRAM:
            break
        if (program := built(patterns[(start + offset) % len(patterns)], settings, 0)) and admits(program):
            programs.append(program)
    return side_by_side(programs, settings, random.Random(0)) if programs else plain_program()


def declared_examples(
    subject: Subject, settings: Settings, seed: int, admits: Admits
) -> tuple[list[Callable[[], Program]], Settings]:
    """A function that gives each program, and settings that are suited to them."""
    patterns = patterns_of(subject)
    if len(patterns) <= _FEW:
        ways = (built(pattern, settings, way and seed + way) for way in range(_WAYS) for pattern in patterns)
        programs = list({program.source(): program for program in ways if program and admits(program)}.values())
        return [partial(programs.__getitem__, index) for index in range(len(programs))], suited_to(settings, programs)
    # A short run gets to only some, and a run with another seed to others.
    random.Random(seed).shuffle(patterns)
    settings = replace(settings, max_ops=settings.max_ops + _ROOM, max_elements=max(settings.max_elements, _LARGEST))
    starts = range(0, len(patterns), _A_PROGRAM)
    return [partial(_several, patterns, start, settings, admits) for start in starts], settings
