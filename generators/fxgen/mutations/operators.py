"""Other rules that a pass may take for a step's own, as a transposed convolution is taken for a plain one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fxgen.calls.written import by_rule
from fxgen.mutations.edit import Edit, EditSite, with_copies
from fxgen.mutations.linking import synonyms
from fxgen.mutations.surgery import with_steps
from fxgen.program.program import Program
from fxgen.program.records import Step

_MOST_ALIKE = 14


def _with_rule(op: str, step: Step) -> Step:
    return replace(by_rule(step), op=op)


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    rules = site.settings.rules
    for position, step in site.steps(program):
        op, groups = step.operator, with_copies(program, position)
        alike = [*synonyms(op, site.settings)[:_MOST_ALIKE], f"{op}_"]
        family = site.settings.families[rules[op].family] if op in rules else []
        for name in (name for name in dict.fromkeys(alike + family) if name in rules and name != step.op):
            which, late = (name, 0.0) if name in alike else ("a relative", 0.5)
            for each in groups:
                yield Edit((op, "as", which), name, partial(with_steps, each, partial(_with_rule, name)), late)
