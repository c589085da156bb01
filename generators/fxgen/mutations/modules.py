"""The same steps in another module: with a hook or another trait on what they read, inside a region, or complex."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

from fxgen.mutations.edit import Edit, EditSite
from fxgen.mutations.surgery import is_free, with_fields, with_steps
from fxgen.program import dtypes as dt
from fxgen.program import scopes, traits
from fxgen.program.classes import is_link
from fxgen.program.program import Program
from fxgen.program.records import Step


def _inside(part: str, step: Step) -> Step:
    return replace(step, scope=scopes.inside(step.scope, part))


def edits(program: Program, site: EditSite) -> Iterator[Edit]:
    read = {value for _, step in site.steps(program) for value in step.reads}
    leaves = [leaf for leaf in program.leaves if leaf.id in read]
    for number, leaf in enumerate(leaves):
        for trait in (trait for trait in traits.fitting(leaf) if trait not in leaf.traits):
            # Containers of inputs and None are left to fresh programs: a sketch has neither.
            if leaf.kind != "input" or trait == traits.NEEDS_GRADIENT:
                change = partial(with_fields, [leaf.id], {"traits": (*leaf.traits, trait)})
                yield Edit(("leaf", number, "trait"), trait, change)
    inputs = [leaf for leaf in program.input_leaves() if is_free(leaf)]
    for first, second in combinations(inputs[:4], 2):
        if first.type == second.type:
            change = partial(with_fields, [first.id, second.id], {"traits": (traits.ALIASED,)})
            yield Edit(("leaf", "aliased"), (first.id, second.id), change)
    # Only as far as the steps' rules take them: few passes are written for other operators on these.
    floats = [leaf.id for leaf in program.leaves if is_free(leaf) and leaf.type.dtype in dt.FLOATS]
    for dtype in (dtype for dtype in (dt.COMPLEX[0], dt.FLOAT8[0]) if floats and dtype in site.settings.dtypes):
        yield Edit(("representation",), dtype, partial(with_fields, floats, {"dtype": dtype}))
    for region in scopes.REGIONS:
        positions = [at for at, step in site.steps(program) if region not in step.scope]
        for some in dict.fromkeys(map(tuple, (positions, positions[:1], positions[-1:]))) if positions else ():
            yield Edit(("region", region), some, partial(with_steps, some, partial(_inside, region)))
    if len(links := [at for at, s in site.steps(program) if is_link(s) and scopes.SEQUENTIAL not in s.scope]) > 1:
        yield Edit(("sequential",), None, partial(with_steps, links, partial(_inside, scopes.SEQUENTIAL)))
