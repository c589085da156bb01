"""Shrinks a program while it keeps failing."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fxgen.calls.arguments import with_argument
from fxgen.calls.written import can_be_written
from fxgen.grow.settings import Settings
from fxgen.mutations import surgery
from fxgen.mutations.arguments import with_call
from fxgen.mutations.rebuilding import rebuild
from fxgen.mutations.scaling import large_sizes, smaller_sizes
from fxgen.mutations.surgery import cut_out, resized, with_fields, with_leaves
from fxgen.program.calls import Call, satisfied
from fxgen.program.choices import SIMPLEST, StepKind
from fxgen.program.expressions import OMIT, Spelling
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.rendering import classes
from fxgen.program.sizes import INPUT_SYMBOLS, is_static, substitute, with_dim

_PLAIN_FIELDS = {"layout": "contiguous", "keyword": False, "name": "", "declared": "auto", "traits": ()}
_PLAIN_IF_FREE = {"fill": "normal", "kind": "input"}  # indices, divisors and running statistics must keep these
_FIELDS = ("dtype", *_PLAIN_FIELDS, *_PLAIN_IF_FREE)
_SCALES = ("alpha", "beta", "value", "eps", "scale", "approximate")  # keywords that leave a result's type as it is

Stage = Callable[[Program], Iterator[Program]]  # it gives candidates
Test = Callable[[Program], bool]


class Simplification(NamedTuple):
    kind: str
    change: Callable[[Program], Program]  # its result needs a rebuild


def _odd_fields(leaf: Leaf, settings: Settings) -> dict[str, Any]:
    """The leaf's fields that aren't plain, with their plain values."""
    plain: dict[str, Any] = dict(_PLAIN_FIELDS)
    if surgery.is_free(leaf):
        plain |= _PLAIN_IF_FREE | {"dtype": settings.dtypes[0]}  # float32, unless the user has ruled it out
    actual = vars(leaf) | {"dtype": leaf.type.dtype}
    return {field: value for field, value in plain.items() if actual[field] != value}


def unusual_features(program: Program, settings: Settings) -> int:
    total = sum(len(_odd_fields(leaf, settings)) + len(leaf.traits[1:]) for leaf in program.leaves)
    total += sum(not is_static(size) for leaf in program.leaves for size in leaf.type.shape or ())
    return total + sum(bool(step.scope) for step in program.steps) + program.training + (program.container != "tuple")


def _at_example_sizes(program: Program, names: tuple[str, ...] = INPUT_SYMBOLS) -> Program:
    """With these symbols fixed at the values that they have in the example."""
    bindings = {name: value for name, value in program.bindings if name in names}
    return with_leaves(program, lambda leaf: resized(leaf, lambda size: substitute(size, bindings)))


def _with_fixed_dim(identifier: int, dim: int, program: Program) -> Program:
    def change(leaf: Leaf) -> Leaf | None:
        shape = leaf.type.shape or ()
        if leaf.id != identifier or dim >= len(shape):
            return None
        size = substitute(shape[dim], dict(program.bindings))
        return replace(leaf, type=Type(with_dim(shape, dim, size), leaf.type.dtype))

    return with_leaves(program, change)


def _unscoped(program: Program) -> Program:
    return replace(program, steps=tuple(replace(step, scope="") for step in program.steps))


def _of_leaves(program: Program, settings: Settings) -> Iterator[Simplification]:
    """Each field for all leaves, for those that share an odd value, and for each: operands may have to match."""
    odd = {leaf.id: _odd_fields(leaf, settings) for leaf in program.leaves}
    for field in _FIELDS:
        leaves = [leaf for leaf in program.leaves if field in odd[leaf.id]]
        groups = [leaves]
        if field == "dtype":
            dtypes = dict.fromkeys(leaf.type.dtype for leaf in leaves)
            groups += [[leaf for leaf in leaves if leaf.type.dtype == dtype] for dtype in dtypes]
        groups += [[leaf] for leaf in leaves]
        for ids in dict.fromkeys(tuple(leaf.id for leaf in group) for group in groups if group):
            yield Simplification(field, partial(with_fields, ids, {field: odd[ids[0]][field]}))


def simplifications(program: Program, settings: Settings) -> Iterator[Simplification]:
    """Changes that take away one unusual feature each, kind by kind. In a kind, the broadest come first."""
    if any(step.scope for step in program.steps):
        yield Simplification("scope", _unscoped)
    if program.container != "tuple":
        yield Simplification("container", partial(replace, container="tuple"))
    if program.training:
        yield Simplification("training", partial(replace, training=False))
    names = tuple(name for name, _ in program.bindings if name in INPUT_SYMBOLS)
    for group in dict.fromkeys([names, *zip(names)] if names else []):
        yield Simplification("symbol", partial(_at_example_sizes, names=group))
    yield from _of_leaves(program, settings)
    for leaf in (leaf for leaf in program.leaves if len(leaf.traits) > 1):
        for trait in leaf.traits:
            yield Simplification("trait", partial(with_fields, [leaf.id], {"traits": (trait,)}))
    for leaf in program.leaves:
        symbolic = [dim for dim, size in enumerate(leaf.type.shape or ()) if not is_static(size)]
        yield from (Simplification("dimension", partial(_with_fixed_dim, leaf.id, dim)) for dim in symbolic)
    for output in program.outputs if len(program.outputs) > 1 else ():
        yield Simplification("output", partial(surgery.without_output, output))


def _complexity(program: Program, settings: Settings) -> tuple[int, ...]:
    """Every accepted candidate lowers this, so reduction ends."""
    ranks = sum(len(leaf.type.shape or ()) for leaf in program.leaves)
    text = sum(len(step.code) for step in program.steps) + sum(len(leaf.code) for leaf in program.leaves)
    features = unusual_features(program, settings)
    return len(program), len(program.outputs), features, sum(large_sizes(program)), len(program.leaves), ranks, text


def _fewer_steps(program: Program) -> Iterator[Program]:
    count = len(program.steps)
    for output in program.outputs:
        yield surgery.only_for(output, program)
    width = count // 2
    while width >= 1:
        yield from (cut_out(range(start, start + width), program) for start in reversed(range(0, count, width)))
        width //= 2
    for position, step in enumerate(program.steps):
        yield from (surgery.bypassed(position, operand, program) for operand in range(min(len(step.operands), 2)))
        yield cut_out([position], program, "buffer")
        for layout in ("transposed", "sliced"):
            yield with_fields(step.ids, {"layout": layout}, cut_out([position], program))


def _fixed_sizes(program: Program) -> Iterator[Program]:
    yield _at_example_sizes(program)


def _plainer(program: Program, settings: Settings) -> Iterator[Program]:
    changes, plainest = [each.change for each in simplifications(program, settings)], program
    for change in changes:
        plainest = change(plainest)
    yield plainest
    yield from (change(program) for change in changes)


def with_simplest(step: Step, *names: str) -> Step:
    """With the first option for these choices, or else for all."""
    return replace(step, choices=step.choices | dict.fromkeys(names or dict(step.choices.items()), SIMPLEST))


def _simpler_choices(program: Program) -> Iterator[Program]:
    for position, step in enumerate(program.steps):
        for name, _ in step.choices.items():
            yield surgery.with_step(program, position, with_simplest(step, name))
        # A rule may spell a call in another way once it has no keyword.
        if can_be_written(step) and (call := step.operation).spelling is not Spelling.LAYER:
            keywords = [key for key, _ in call.kwargs if step.kind is StepKind.IMPORTED or key in _SCALES]
            yield from (with_call(position, with_argument(call, key, OMIT), program) for key in keywords)


def _improved(
    program: Program, settings: Settings, stages: Iterable[Stage], fails: Test, stop: Callable[[], bool]
) -> Program:
    settings = replace(settings, max_ops=max(settings.max_ops, len(program)))
    tried: set[str] = set()

    def improve(candidates: Iterator[Program]) -> Program | None:
        for edited in candidates:
            if stop():
                return None
            candidate = rebuild(edited, settings, random.Random(0))
            simpler = _complexity(candidate, settings) < _complexity(program, settings)
            if not (simpler and satisfied(candidate, Call(candidate.bindings))):
                continue
            key = classes(candidate, "cpu") + repr(candidate.leaves)
            if key not in tried:
                tried.add(key)
                if fails(candidate):
                    return candidate
        return None

    for candidates in stages:
        while smaller := improve(candidates(program)):
            program = smaller
    return program


def with_small_sizes(
    program: Program, settings: Settings, fails: Test | None = None, stop: Callable[[], bool] | None = None
) -> Program:
    """The same steps on sizes that are as small as they can be, while `fails` holds."""

    def holds(smaller: Program) -> bool:
        return len(smaller) == len(program) and (fails is None or fails(smaller))

    return _improved(program, settings, [smaller_sizes], holds, stop or bool)


def reduce(program: Program, settings: Settings, fails: Test, stop: Callable[[], bool]) -> Program:
    """The smallest program found for which `fails` holds, before `stop` says that time is up."""

    def small(program: Program) -> Iterator[Program]:
        if large_sizes(program):
            yield with_small_sizes(program, settings, stop=stop)

    # Plainer programs capture faster, and may in turn let more steps go. An unusual feature may have served only those.
    plainer = partial(_plainer, settings=settings)
    stages: list[Stage] = [_fixed_sizes, small, _fewer_steps, small, smaller_sizes, plainer, _fewer_steps]
    return _improved(program, settings, [*stages, _simpler_choices, plainer], fails, stop)
