"""Every way to make one size of a program symbolic. A rewrite that goes by the example's size then fails at others."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from fxgen.edit.rebuilding import with_leaves
from fxgen.edit.structure import Changes
from fxgen.edit.sweeping import Edit, as_edits
from fxgen.edit.written import frozen
from fxgen.program.calls import MAX_SIZE
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import INPUT_SYMBOLS, is_static, symbol

_MOST_PLACES = 6


def _symbolic(places: Collection[tuple[int, int]], size: int, keeps_calls: bool, program: Program) -> Program:
    """`places` are leaves and dimensions. A rule would spell a size as `x.shape[0]`, so a call may be kept as it is."""
    name = next(name for name in INPUT_SYMBOLS if name not in dict(program.bindings))

    def change(leaf: Leaf) -> Leaf:
        shape = [symbol(name) if (leaf.id, dim) in places else old for dim, old in enumerate(leaf.type.shape or ())]
        return replace(leaf, type=Type(tuple(shape), leaf.type.dtype))

    program = frozen(program) if keeps_calls else program
    return with_leaves(replace(program, bindings=(*program.bindings, (name, size))), change)


def _changes(program: Program, numbers: Collection[object]) -> Changes:
    sizes = {
        (leaf.id, dim): size
        for leaf in program.input_leaves()
        for dim, size in enumerate(leaf.type.shape or ())
        if leaf.fill != "control" and is_static(size) and size > 1
    }
    literals = [*(value for step in program.steps for value in step.literals), *numbers]
    bounds = list(dict.fromkeys(abs(value) for value in literals if type(value) is int and 1 < abs(value) < MAX_SIZE))
    for number, (place, size) in enumerate(list(sizes.items())[:_MOST_PLACES]):
        alike = [other for other in sizes if sizes[other] == size]
        for places in dict.fromkeys([tuple(alike) if alike[0] == place else (place,), (place,)]):
            subject = "leaf", "symbolic", number, len(places) > 1
            # An example whose size equals a literal is what misleads a pass.
            for example in dict.fromkeys([size, *bounds[:3]]):
                for keeps_calls in (False, True):
                    yield subject, (example, keeps_calls), partial(_symbolic, places, example, keeps_calls)


def sweep_of_sizes(program: Program, numbers: Collection[object] = ()) -> list[Edit]:
    """`numbers` are worth trying as the example's size, as the program's own literals are."""
    has_room = any(name not in dict(program.bindings) for name in INPUT_SYMBOLS)
    return as_edits(_changes(program, numbers)) if has_room else []
