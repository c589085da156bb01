"""Storing a program, and checking that one that comes back is whole. Loading runs none of its code."""

import builtins
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from fxgen.program import dtypes as dt
from fxgen.program.calls import CONTROL_SHAPES
from fxgen.program.contents import FILLS, LAYOUTS
from fxgen.program.emission import graph_source
from fxgen.program.encoding import decode, encode
from fxgen.program.expressions import Name, Operation, Spelling, walk
from fxgen.program.program import Program
from fxgen.program.records import CONTAINERS, DECLARATIONS, WEIGHT_KINDS, Leaf, Step
from fxgen.program.rendering import PARTS, imports
from fxgen.program.sizes import concrete, symbols_in, symbols_named_in
from fxgen.program.traits import TRAITS

dump = encode


@cache
def _adapter() -> Any:
    """It checks each field's type."""
    from pydantic import TypeAdapter

    return TypeAdapter(Program)


def _leaf_damage(leaf: Leaf, bindings: dict[str, Any]) -> Iterator[str]:
    shape, control = leaf.type.shape, leaf.fill == "control"
    valid = {
        "kind": leaf.kind in ("input", "layer", *WEIGHT_KINDS),
        "seed": abs(leaf.seed) < 2**62,
        "fill": leaf.fill > 0 if isinstance(leaf.fill, int) else leaf.fill in (*FILLS, "control"),
        "layout": leaf.layout in LAYOUTS,
        "declared": leaf.declared in DECLARATIONS,
        "traits": set(leaf.traits) <= set(TRAITS),
        "code": bool(leaf.code) == (leaf.kind == "layer"),
    }
    yield from (f"value {leaf.id} can't have the {key} {getattr(leaf, key)!r}" for key in valid if not valid[key])
    if leaf.type.dtype not in (CONTROL_SHAPES if control else dt.EVERY):
        yield f"value {leaf.id} can't have the dtype {leaf.type.dtype!r}"
    if shape is None or not all(type(size) is int and size >= 0 for size in concrete(shape, bindings)):
        symbols = [name for size in shape or () for name in symbols_in(size) if name not in bindings]
        yield f"value {leaf.id} can't have the shape {shape}" + "".join(f"; {name} has no value" for name in symbols)
    if control and f"u{leaf.id}" not in bindings:
        yield f"u{leaf.id} has no value"


def _global_names(step: Step) -> Iterator[str]:
    for node in walk(step.operation):
        if isinstance(node, Name):
            yield node.text.partition(".")[0]
        elif isinstance(node, Operation) and node.spelling is Spelling.FUNCTION:
            yield node.target.partition(".")[0]


def _step_damage(step: Step, defined: set[int], names: set[str], bindings: dict[str, Any]) -> Iterator[str]:
    valid = {
        "op": step.kind,
        "choices": all(isinstance(text, str) for pair in step.choices.spelled() for text in pair),
        "writes": step.writes is None or step.writes in defined,
        "condition": set(symbols_named_in(step.condition)) <= set(bindings),
    }
    yield from (f"{step.code!r} can't have the {key} {getattr(step, key)!r}" for key in valid if not valid[key])
    yield from (f"{step.code!r} reads ${value}, which nothing defines" for value in set(step.reads) - defined)
    yield from (f"{step.code!r} uses the unknown name {name}" for name in set(_global_names(step)) - names)
    yield from (f"{step.code!r} can't have the result {value!r}" for value in defined.intersection(step.ids))


def _damage(program: Program) -> Iterator[str]:
    bindings, defined = dict(program.bindings), {leaf.id for leaf in program.leaves}
    if not all(isinstance(value, int | float) for value in bindings.values()):
        yield f"it can't have the bindings {program.bindings!r}"
    if program.container not in CONTAINERS:
        yield f"it can't have the container {program.container!r}"
    for leaf in program.leaves:
        yield from _leaf_damage(leaf, bindings)
    names = {*re.findall(r"\w+", imports(program)), *vars(builtins), *PARTS}
    for step in program.steps:
        yield from _step_damage(step, defined, names, bindings)
        defined.update(step.ids)
    if not program.outputs or not defined.issuperset(program.outputs):
        yield f"it can't have the outputs {program.outputs!r}"


def _compile(program: Program) -> None:
    compile(program.source(), "its source", "exec")
    compile(graph_source(program, "cpu"), "its graph", "exec")
    for condition in filter(None, (step.condition for step in program.steps)):
        compile(condition, "a condition", "eval")


def load(data: dict[str, Any]) -> Program:
    """Raises ValueError for a damaged program, or one from a newer release."""
    try:
        program = _adapter().validate_python(decode(data))
        if damage := next(_damage(program), None):
            raise ValueError(f"it is damaged: {damage}")
        _compile(program)
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise ValueError(f"can't read the stored program: {line!r} doesn't compile ({error.msg})") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else f"it is damaged ({error!r})"
        raise ValueError(f"can't read the stored program: {cause}") from error
    return program
