"""Less of a program: a smaller one is quicker, and its next edits land where they matter."""

from collections.abc import Iterator
from functools import partial

from fxgen.mutations.edit import Edit, EditSite
from fxgen.mutations.surgery import bypassed, cut_out, without_output
from fxgen.program.program import Program


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    for position, step in site.steps(program):
        yield Edit((step.op, "step", "bypassed"), True, partial(bypassed, position, 0))
        for before, after in ((1, 1), (1, 0), (0, 1), (2, 2), (3, 1), (1, 3)):
            if others := [at for at in range(len(program)) if not -before <= at - position <= after]:
                yield Edit((step.op, "step", "with its neighbours"), (before, after), partial(cut_out, others))
    for output in program.outputs if program.outputs[1:] else ():
        yield Edit(("hidden",), output, partial(without_output, output))
