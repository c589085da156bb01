"""Every way to make one size of a program symbolic. A rewrite that goes by the example's size then fails at others."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from fxgen.mutations.edit import Edit, EditSite, frozen
from fxgen.mutations.surgery import with_leaves
from fxgen.program.calls import MAX_SIZE
from fxgen.program.program import Program
from fxgen.program.records import Leaf, Type
from fxgen.program.sizes import INPUT_SYMBOLS, is_static, symbol

_MOST_PLACES = 6


def _symbolic(places: Collection[tuple[int, int]], size: int, keeps_calls: bool, program: Program) -> Program:
    """`places` are leaves and dimensions. A rule would spell a size as `x.shape[0]`, so a call may be kept as it is."""
    if not (name := next((name for name in INPUT_SYMBOLS if name not in dict(program.bindings)), None)):
        return program

    def change(leaf: Leaf) -> Leaf:
        shape = [symbol(name) if (leaf.id, dim) in places else old for dim, old in enumerate(leaf.type.shape or ())]
        return replace(leaf, type=Type(tuple(shape), leaf.type.dtype))

    program = frozen(program) if keeps_calls else program
    return with_leaves(replace(program, bindings=(*program.bindings, (name, size))), change)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    sizes = {
        (leaf.id, dim): size
        for leaf in program.input_leaves()
        for dim, size in enumerate(leaf.type.shape or ())
        if leaf.fill != "control" and is_static(size) and size > 1 and site.settings.symbolic
    }
    literals = [*(value for step in program.steps for value in step.literals), *site.numbers]
    bounds = list(dict.fromkeys(abs(value) for value in literals if type(value) is int and 1 < abs(value) < MAX_SIZE))
    for number, (place, size) in enumerate(list(sizes.items())[:_MOST_PLACES]):
        alike = [other for other in sizes if sizes[other] == size]
        for places in dict.fromkeys([tuple(alike) if alike[0] == place else (place,), (place,)]):
            subject = "leaf", "symbolic", number, len(places) > 1
            # An example whose size equals a literal is what misleads a pass.
            for example in dict.fromkeys([size, *bounds[:3]]):
                for keeps_calls in (False, True):
                    yield Edit(subject, (example, keeps_calls), partial(_symbolic, places, example, keeps_calls))
