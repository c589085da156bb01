"""Other arguments for a call, as its schemas allow. The step is then written out."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fxgen.calls.arguments import LEFT_TO_RULES, CallTypes, NewTensor, alternatives, is_invalid, with_argument
from fxgen.calls.written import LAYER, can_be_written, filled_in, written
from fxgen.grow.settings import Settings
from fxgen.mutations.edit import Edit, EditSite, with_copies
from fxgen.mutations.rebuilding import LARGEST, weights_in
from fxgen.mutations.surgery import new_id, with_step
from fxgen.ops import TABLE
from fxgen.program.choices import StepKind, Verbatim
from fxgen.program.expressions import Operation, Ref, Spelling, is_non_finite, mapped, walk
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Step, Type
from fxgen.program.sizes import concrete, is_static


def _layer_of(program: Program, step: Step) -> Leaf | None:
    called = step.operation.args[0].id if step.operation.spelling is Spelling.LAYER else None
    return next((leaf for leaf in program.leaves if leaf.id == called), None)


def call_of(program: Program, step: Step) -> Operation:
    """What holds the step's literals: its operation, or its layer's constructor."""
    return filled_in(layer.code, ()) if (layer := _layer_of(program, step)) else step.operation


def with_call(position: int, call: Operation, program: Program) -> Program:
    """The inverse of `call_of`. A `NewTensor` in the call becomes a leaf. An invalid call changes nothing."""
    step, leaves, ref = program.steps[position], program.leaves, Ref(new_id(program))
    if is_invalid(call):
        return program
    if layer := _layer_of(program, step):
        if weights_in(call.code) > max(LARGEST, 2 * weights_in(layer.code)):
            return program
        leaves += (replace(layer, id=ref.id, code=call.code, name=layer.name * (program.uses()[layer.id] == 1)),)
        step = replace(step, choices=step.choices | {LAYER: Verbatim(call.code)})
        call = with_argument(step.operation, 0, ref)
    elif new := next((node for node in walk(call) if isinstance(node, NewTensor)), None):
        dtype = program.types()[(*step.reads, *step.ids)[0]].dtype
        leaves += (Leaf(ref.id, "buffer", Type(new.shape, dtype), seed=ref.id),)
        call = mapped(call, lambda node: ref if node is new else node)
    return with_step(replace(program, leaves=leaves), position, written(step, call))


def _with_value(positions: Collection[int], place: Any, value: Any, program: Program) -> Program:
    for position in positions:
        program = with_call(position, with_argument(call_of(program, program.steps[position]), place, value), program)
    return program


def _is_only_written(layer: str, step: Step, settings: Settings) -> bool:
    """Whether it is a layer with no rule, and the user hasn't narrowed the family that it would belong to."""
    family = [name for name, rule in TABLE.items() if step.op in TABLE and rule.family == TABLE[step.op].family]
    return (layer.removeprefix("nn.") not in TABLE or not family) and all(name in settings.rules for name in family)


def _of_step(program: Program, position: int, step: Step, settings: Settings) -> Iterator[Edit]:
    layer, types, bindings = _layer_of(program, step), program.types(), dict(program.bindings)
    shapes = [types[value].shape for value in (*step.reads, *step.ids[:1]) if not layer or value != layer.id]
    shapes = [concrete(shape, bindings) for shape in shapes if shape is not None] or [()]
    first, result = (tuple(n if is_static(n) else 3 for n in shape or ()) for shape in (shapes[0], shapes[-1]))
    # Indices are in range only along the dimension that they were made for.
    indexed = any(isinstance(leaf.fill, int) and leaf.id in step.reads for leaf in program.leaves)
    kept, groups = () if step.kind is StepKind.IMPORTED else LEFT_TO_RULES, with_copies(program, position)
    for name, value, place in alternatives(call_of(program, step), CallTypes(first, result, settings.dtypes)):
        if layer and (name == "dtype" or (name == "class" and not _is_only_written(value, step, settings))):
            continue
        is_only_operand = place == 0 and len(step.reads) == 1 and not layer and type(step.operation.args[0]) is Ref
        if not (
            name in kept or (indexed and "dim" in name) or is_only_operand or (settings.finite and is_non_finite(value))
        ):
            yield from (Edit((step.op, name), value, partial(_with_value, each, place, value)) for each in groups)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    for position, step in site.steps(program):
        if can_be_written(step):
            yield from _of_step(program, position, step, site.settings)
