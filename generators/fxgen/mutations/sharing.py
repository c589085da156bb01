"""Another user for each weight, layer and constant. A rewrite that changes one in place then changes that user too."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from fxgen.calls.written import written
from fxgen.mutations import surgery
from fxgen.mutations.edit import Edit, EditSite
from fxgen.mutations.structure import twice
from fxgen.program.expressions import Operation, Ref, Spelling
from fxgen.program.program import Program
from fxgen.program.records import Leaf


def _again(position: int, shared: Collection[int], first: bool, program: Program) -> Program:
    """The step once more, outside the pattern. Of what it reads, only `shared` is the same."""
    step, types, offset = program.steps[position], program.types(), surgery.new_id(program)
    leaves = {value: Leaf(value, "input", types[value]) for value in step.operands if value in types}
    leaves |= {leaf.id: leaf for leaf in program.leaves}
    ids = {value: value + offset for value in step.operands if value in leaves and value not in shared}
    own = [replace(leaves[old], id=new, seed=leaves[old].seed + 71, name="") for old, new in ids.items()]
    copy = replace(surgery.reading(step, ids), results=tuple((value + offset, kind) for value, kind in step.results))
    program = replace(program, leaves=(*program.leaves, *own), outputs=(*program.outputs, *copy.ids))
    return surgery.inserted(program, 0 if first else len(program), copy)


def _read(weight: Leaf, program: Program) -> Program:
    """Written out, since no rule takes a running statistic, an index or a layer as its operand."""
    value = Operation(Spelling.ATTRIBUTE, "weight", (Ref(weight.id),)) if weight.code else Ref(weight.id)
    step = written(surgery.new_step("neg", surgery.new_id(program)), Operation(Spelling.METHOD, "neg", (value,)))
    return surgery.returning(step.ids[0], surgery.inserted(program, len(program), step))


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    for position, step in site.steps(program):
        weights = [leaf for leaf in program.leaves if leaf.kind != "input" and leaf.id in step.operands]
        groups = {"all": [leaf.id for leaf in weights]} if len(weights) > 1 else {}
        groups |= {f"weight {number}": [leaf.id] for number, leaf in enumerate(weights)}
        for name, ids in groups.items() if step.ids else ():
            late = 0.7 * (len(ids) < len(weights))
            yield Edit((step.op, name, "used twice"), True, partial(twice, ids, "alike"), late)
            for first in (False, True):
                yield Edit((step.op, name, "used elsewhere"), first, partial(_again, position, ids, first), late)
        for number, leaf in enumerate(weights):
            if leaf.code or not surgery.is_free(leaf):  # any other is an operand like the rest
                yield Edit((step.op, f"weight {number}", "read"), True, partial(_read, leaf), 0.7)
