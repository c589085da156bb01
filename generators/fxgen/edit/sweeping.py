"""Every single change to a pattern, as a list: each argument of each operator, then its operands and its structure."""

import random
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fxgen.edit import structure
from fxgen.edit.arguments import NewTensor, Surroundings, alternatives
from fxgen.edit.linking import is_free, linked, new_id, synonyms
from fxgen.edit.rebuilding import replayed, with_leaves, with_rules_of, with_step
from fxgen.edit.structure import Change, Changes
from fxgen.edit.written import by_rule, calls_written, can_be_written, frozen, written
from fxgen.grow.settings import Settings
from fxgen.ops import TABLE
from fxgen.program.contents import LAYOUTS
from fxgen.program.expressions import Operation, Ref, Spelling, mapped, walk
from fxgen.program.parsing import parse
from fxgen.program.program import Program
from fxgen.program.records import WEIGHT_KINDS, Leaf, Step, Type
from fxgen.program.sizes import concrete

_SPELLINGS = ("form", "infix", "spread", "spelling", "by_position")  # choices that seldom change a graph
_MOST_OPTIONS, _MOST_LEAVES, _MOST_STEPS = 14, 4, 6
_TRIES = 6


class Edit(NamedTuple):
    subject: tuple[Any, ...]  # what it changes, such as ("add", "alpha")
    value: str
    turn: int  # how many edits of the same thing come before it
    change: Change

    @property
    def only_respells(self) -> bool:
        return self.subject[-1] in _SPELLINGS

    @property
    def resizes(self) -> bool:
        return any(part in ("out", "sizes") or str(part).startswith("size ") for part in self.subject)

    def applied(self, program: Program, settings: Settings, rng: random.Random) -> Program | None:
        """None if the change can't be made while the steps still feed each other."""
        edited = self.change(program)
        if self.subject[0] == "leaf":
            return _on_new_leaves(edited, set(edited.leaves) - set(program.leaves), settings, rng)
        # A rule takes over a written call that doesn't run, and that gives the program that there was.
        built, new_calls = linked(edited, settings, rng, _TRIES), calls_written(edited) - calls_written(program)
        return built if built and new_calls <= calls_written(built) else None


def _on_new_leaves(edited: Program, new: set[Leaf], settings: Settings, rng: random.Random) -> Program | None:
    """An operator may take a rank or a dtype that its rule doesn't."""
    for program, tries in ((edited, _TRIES), (frozen(edited), 1)):
        if (built := linked(program, settings, rng, tries, keeps_leaves=True)) and not new.isdisjoint(built.leaves):
            return built
    return None


def layer_of(program: Program, step: Step) -> Leaf | None:
    called = step.operation.args[0].id if step.operation.spelling is Spelling.LAYER else None
    return next((leaf for leaf in program.leaves if leaf.id == called), None)


def call_of(program: Program, step: Step) -> Operation:
    """What holds the step's literals: its operation, or its layer's constructor."""
    layer = layer_of(program, step)
    return parse(layer.code) if layer else step.operation


def with_call(position: int, call: Operation, program: Program) -> Program:
    """The inverse of `call_of`. A `NewTensor` in the call becomes a leaf."""
    step = program.steps[position]
    if layer_of(program, step):
        return with_step(program, position, written(step, step.operation, call.code))
    if new := next((node for node in walk(call) if isinstance(node, NewTensor)), None):
        dtype = program.types()[step.reads[0]].dtype if step.reads else step.results[0][1].dtype
        leaf = Leaf(new_id(program), "buffer", Type(new.shape, dtype), seed=new_id(program))
        call = mapped(call, lambda node: Ref(leaf.id) if node is new else node)
        program = replace(program, leaves=(*program.leaves, leaf))
    return with_step(program, position, written(step, call))


def _with_choice(position: int, name: str, text: str, program: Program) -> Program:
    step = by_rule(program.steps[position])
    return with_step(program, position, replace(step, choices=tuple((dict(step.choices) | {name: text}).items())))


def _with_operator(position: int, op: str, program: Program) -> Program:
    return with_step(program, position, replace(by_rule(program.steps[position]), op=op))


def _of_choices(program: Program, settings: Settings, positions: Collection[int]) -> Changes:
    """What the rules offer. They refit a step's operands to it, as a change of `groups` needs."""
    plain = replace(program, steps=tuple(map(by_rule, program.steps)))
    b, _ = replayed(plain, settings, random.Random(0))
    for (position, name), options in b.options.items() if len(b.steps) == len(program) else ():
        step = program.steps[position]
        others = [text for text in dict.fromkeys(map(repr, options)) if (name, text) not in step.choices]
        for text in others[:_MOST_OPTIONS] if position in positions else ():
            yield (step.op, name), text, partial(_with_choice, position, name, text)


def _is_only_written(layer: str, step: Step, settings: Settings) -> bool:
    """Whether it is a layer with no rule, and the user hasn't narrowed the family that it would belong to."""
    family = [name for name, rule in TABLE.items() if rule.family == settings.rules[step.op].family]
    return layer.removeprefix("nn.") not in TABLE and all(name in settings.rules for name in family)


def _of_arguments(program: Program, settings: Settings, position: int) -> Changes:
    """What the schemas allow."""
    step, bindings = program.steps[position], dict(program.bindings)
    if not can_be_written(step) or step.op not in settings.rules:
        return
    layer, types = layer_of(program, step), program.types()
    shapes = [types[value].shape for value in step.reads if not layer or value != layer.id]
    shapes = [shape for shape in (*shapes, step.results[0][1].shape) if shape is not None]
    first, result = (concrete(shape or (), bindings) for shape in (shapes[0], shapes[-1]))
    if not all(type(size) is int for size in (*first, *result)):
        return
    # Indices are in range only along the dimension that they were made for.
    indexed = any(isinstance(leaf.fill, int) and leaf.id in step.reads for leaf in program.leaves)
    for name, value, call in alternatives(call_of(program, step), Surroundings(first, result, settings.dtypes)):
        if layer and (name == "dtype" or (name == "class" and not _is_only_written(value, step, settings))):
            continue
        if not (indexed and "dim" in name) and (call.reads or not step.reads or layer):
            yield (step.op, name), value, partial(with_call, position, call)


def _of_operator(program: Program, settings: Settings, position: int) -> Changes:
    """Other rules that a pass may take for this one, as a transposed convolution is taken for a plain one."""
    op = program.steps[position].op.partition("#")[0]
    family = settings.families.get(settings.rules[op].family, []) if op in settings.rules else []
    alike = [*synonyms(op, settings)[:_MOST_OPTIONS], f"{op}_"]
    for name in dict.fromkeys([*alike, *family[:_MOST_OPTIONS]]):
        if name in settings.rules and name != program.steps[position].op:
            yield (op, "as", name if name in alike else "a relative"), name, partial(_with_operator, position, name)


def with_fields(ids: Collection[int], fields: dict[str, Any], program: Program) -> Program:
    """`fields` are those of a leaf, or its type's `shape` and `dtype`."""
    of_type = {name: value for name, value in fields.items() if name in Type._fields}
    own = {name: value for name, value in fields.items() if name not in of_type}
    return with_leaves(
        program, lambda leaf: replace(leaf, type=leaf.type._replace(**of_type), **own) if leaf.id in ids else None
    )


def _shapes(shape: tuple[Any, ...]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    yield from (("rank", other) for other in ((), (2, *shape), shape[1:], (1, *shape), (2, 1, *shape), shape[-1:]))
    yield from (("sizes", other) for other in ((3,) * len(shape), (5, 2, 4, 3, 2)[: len(shape)], (1,) * len(shape)))
    for dim in range(len(shape)):
        yield from ((f"size {dim}", (*shape[:dim], size, *shape[dim + 1 :])) for size in (1, 5, 0, 8, 2))


def _of_leaves(program: Program, settings: Settings, positions: Collection[int]) -> Changes:
    read = {value for position in positions for value in program.steps[position].reads}
    free = [leaf for leaf in program.leaves if is_free(leaf)]
    leaves = sorted(free, key=lambda leaf: leaf.id not in read)[:_MOST_LEAVES]
    for number, leaf in enumerate(leaves):
        options: list[tuple[str, dict[str, Any]]] = [("dtype", {"dtype": dtype}) for dtype in settings.dtypes]
        options += [(what, {"shape": shape}) for what, shape in _shapes(leaf.type.shape or ()) if len(shape) <= 5]
        # Operands often have to match, so a change goes to the leaf alone, and also to all that are like it.
        for what, fields in options:
            (field,) = fields
            alike = [other.id for other in free if getattr(other.type, field) == getattr(leaf.type, field)]
            for ids in dict.fromkeys([(leaf.id,), tuple(alike) if alike[0] == leaf.id else (leaf.id,)]):
                if fields[field] != getattr(leaf.type, field):
                    yield ("leaf", number, what, len(ids) > 1), fields[field], partial(with_fields, ids, fields)
        options = [("kind", {"kind": kind}) for kind in ("input", *WEIGHT_KINDS) if kind != leaf.kind]
        options += [("fill", {"kind": "buffer", "fill": fill}) for fill in ("zeros", "ones", "ties", "uniform")]
        options += [("layout", {"layout": layout}) for layout in LAYOUTS if layout != leaf.layout]
        for what, fields in options:
            yield ("leaf", number, what), fields, partial(with_fields, (leaf.id,), fields)
    indices = [leaf.id for leaf in program.leaves if isinstance(leaf.fill, int) and leaf.type.dtype == "int64"]
    if indices and "int32" in settings.dtypes:
        yield ("leaf", "indices"), "int32", partial(with_fields, indices, {"dtype": "int32"})
    for kind in WEIGHT_KINDS:
        yield ("leaf", "kinds"), kind, partial(with_fields, [leaf.id for leaf in free], {"kind": kind})


def _changes(program: Program, settings: Settings, positions: list[int]) -> Changes:
    yield from structure.without_other_users(program)
    yield from _of_choices(program, settings, positions)
    for position in positions:
        yield from _of_arguments(program, settings, position)
        yield from _of_operator(program, settings, position)
    yield from structure.changes(program, settings, positions)
    yield from _of_leaves(program, settings, positions)


def as_edits(changes: Changes) -> list[Edit]:
    turns: Counter[Any] = Counter()
    edits = []
    for subject, value, change in changes:
        edits.append(Edit(subject, repr(value), turns[subject] + 3 * (subject[-1] in _SPELLINGS), change))
        turns[subject] += 1
    return edits


def sweep(program: Program, settings: Settings, sites: Collection[str] = ()) -> list[Edit]:
    """In a long program, the edits are to the steps of the rules in `sites`."""
    by_interest = sorted(range(len(program)), key=lambda at: program.steps[at].op.partition("#")[0] not in sites)
    return as_edits(_changes(program, with_rules_of(program, settings), sorted(by_interest[:_MOST_STEPS])))
