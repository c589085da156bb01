"""A write to what a step reads or makes: where a rewrite that moves or reuses the step would read it again."""

from collections.abc import Iterator
from functools import partial

from fxgen.grow.idioms import write_to
from fxgen.mutations.edit import Edit, Site
from fxgen.mutations.surgery import drawn, fed_by, inserted, new_id, new_step, returning, with_fields
from fxgen.program.expressions import OMIT
from fxgen.program.program import Program

_PLAIN = {"with_scalar": True, "scalar": 2, "alpha": OMIT}


def _with_write(how: str, value: int, position: int, program: Program) -> Program:
    weights = [leaf.id for leaf in program.leaves if leaf.id == value and leaf.kind != "input"]
    program, result = with_fields(weights, {"kind": "buffer"}, program), new_id(program)
    if how == "any":
        return inserted(program, position, drawn(partial(write_to, through_view=0.5), result, value))
    program = returning(value, inserted(program, position, new_step("add_", result, value, **_PLAIN)))
    # After a direct write, a capture has later steps read the write's node. One through a view leaves no such trace.
    return fed_by(new_step("unsqueeze", result + 1, value), position, 0, program) if how == "view" else program


def edits(program: Program, site: Site) -> Iterator[Edit]:
    for position, step, place, value in site.tensors(program) if site.settings.mutation else ():
        times = {"next": position + 1, "last": len(program), "later": min(position + 2, len(program))}
        times["before"] = position + (place == "result")
        ways = [("plain", "next"), ("plain", "last"), ("view", "next"), ("any", "next"), *(("any", at) for at in times)]
        for how, when in ways:
            yield Edit((step.op, place, "written to"), (how, when), partial(_with_write, how, value, times[when]))
