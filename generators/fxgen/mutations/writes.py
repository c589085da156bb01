"""A write to what a step reads or makes: where a rewrite that moves or reuses the step would read it again."""

from collections.abc import Iterator
from functools import partial

from fxgen.grow.idioms import write_to
from fxgen.mutations.edit import Edit, EditSite
from fxgen.mutations.surgery import drawn, fed_by, inserted, is_free, new_id, new_step, returning, with_fields
from fxgen.program.expressions import OMIT
from fxgen.program.program import Program

_PLAIN = {"with_scalar": True, "scalar": 2, "alpha": OMIT, "augmented": False, "named": True}
_MOST_SOURCES = 2  # leaves that a step depends on


def _writable(value: int, program: Program) -> Program:
    is_weight = any(leaf.id == value and leaf.kind != "input" for leaf in program.leaves)
    return with_fields([value], {"kind": "buffer"}, program) if is_weight else program


def _copied(value: int, leaf: int, position: int, program: Program) -> Program:
    return inserted(_writable(leaf, program), position, new_step("copy_", new_id(program), leaf, value, named=True))


def _with_write(how: str, value: int, position: int, program: Program) -> Program:
    program, result = _writable(value, program), new_id(program)
    if how == "any":
        return inserted(program, position, drawn(partial(write_to, through_view=0.5), result, value))
    program = returning(value, inserted(program, position, new_step("add_", result, value, **_PLAIN)))
    # After a direct write, a capture has later steps read the write's node. One through a view leaves no such trace.
    return fed_by(new_step("unsqueeze", result + 1, value), position, 0, program) if how == "view" else program


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    for position, step, place, value in site.tensors(program) if site.settings.mutation else ():
        times = {"next": position + 1, "last": len(program), "later": min(position + 2, len(program))}
        times["before"] = position + (place == "result")
        ways = [("plain", "next"), ("plain", "last"), ("view", "next"), ("any", "next"), *(("any", at) for at in times)]
        for how, when in ways:
            yield Edit((step.op, place, "written to"), (how, when), partial(_with_write, how, value, times[when]))
    types = program.types()
    sources = {leaf.id: {leaf.id} for leaf in program.leaves if is_free(leaf)}
    for position, step in enumerate(program.steps if site.settings.mutation else ()):
        read = {leaf for value in step.reads for leaf in sources.get(value, ())}
        sources |= dict.fromkeys(step.ids, read)
        for leaf in sorted(read)[:_MOST_SOURCES] if position in site.positions and step.ids else ():
            # A functionalized write looks so: a scatter into the input, and then a copy back.
            if types[leaf].shape == types[step.ids[0]].shape:
                for when, at in (("next", position + 1), ("last", len(program))):
                    yield Edit((step.op, "result", "copied back"), when, partial(_copied, step.ids[0], leaf, at))
            if leaf not in step.reads:
                yield Edit((step.op, "source", "written to"), "next", partial(_with_write, "plain", leaf, position + 1))
