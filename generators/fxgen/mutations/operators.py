"""Other rules that a pass may take for a step's own, as a transposed convolution is taken for a plain one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fxgen.calls.written import by_rule
from fxgen.mutations.edit import Edit, Site, with_copies
from fxgen.mutations.linking import synonyms
from fxgen.mutations.surgery import with_steps
from fxgen.program.program import Program
from fxgen.program.records import Step


def _with_rule(op: str, step: Step) -> Step:
    return replace(by_rule(step), op=op)


def edits(program: Program, site: Site) -> Iterator[Edit]:
    rules = site.settings.rules
    for position, step in site.steps(program):
        op, groups = step.operator, with_copies(program, position)
        alike = [*synonyms(op, site.settings), f"{op}_"]
        for name in dict.fromkeys(alike + (site.settings.families[rules[op].family] if op in rules else [])):
            if name in rules and name != step.op:
                subject, change = (
                    (op, "as", name if name in alike[:14] + alike[-1:] else "a relative"),
                    partial(_with_rule, name),
                )
                yield from (Edit(subject, name, partial(with_steps, each, change)) for each in groups)
