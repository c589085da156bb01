"""A program as Hypothesis's choices: a short string that grows it, then switches that only shrinking turns off."""

import random
from functools import cache, lru_cache, partial
from itertools import groupby

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.lowlevel import weighted_booleans

from fxgen.grow.chooser import NO_FOCUS
from fxgen.grow.generation import SMALL, generate, with_input
from fxgen.grow.settings import Settings
from fxgen.mutations.rebuilding import rebuild
from fxgen.mutations.surgery import bypassed, cut_out, with_steps
from fxgen.program.calls import Call, satisfied
from fxgen.program.program import Program
from fxgen.shrink import simplifications, with_simplest

_FIRST_GENE = 0x4E00
_GENES = st.characters(min_codepoint=_FIRST_GENE, max_codepoint=0x9FFF)
_LIKELY_GENES = 256  # Hypothesis draws most characters from this many at the start of an alphabet
_SWITCH = weighted_booleans(p=1 - 2**-40)  # with 1, Hypothesis would never try False
# How many simplifications of each kind get a switch. Every switch slows every draw a little.
_REACH = {
    "scope": 1, "container": 1, "training": 1, "symbol": 3, "dtype": 4, "layout": 3, "keyword": 1, "name": 1,
    "fill": 1, "kind": 3, "dimension": 2, "output": 3, "declared": 1, "traits": 2,
}  # fmt: skip
_SIMPLIFICATIONS = [(kind, index) for kind, reach in _REACH.items() for index in range(reach)]


@cache
def _switches(count: int) -> st.SearchStrategy[tuple[bool, ...]]:
    """A strategy of their own lets Hypothesis turn a whole group off at once."""
    return st.tuples(*[_SWITCH] * count)


def _grown(settings: Settings, grow_to: int, genes: str) -> Program:
    first, second, *moves = map(ord, genes)
    least, most = settings.min_ops, settings.max_ops
    # The moves make a small program. Where more is allowed, the first character also says how large it grows.
    share = (first - _FIRST_GENE) % _LIKELY_GENES / (_LIKELY_GENES - 1)
    size = round(least + share * (most - least)) if most > SMALL else least
    return generate(settings, first << 16 | second, moves, NO_FOCUS, max(size, grow_to))


def _pruned(program: Program, settings: Settings, off: list[list[int]]) -> Program:
    """`off` has the steps to cut out, to bypass and to give their simplest arguments, and then the simplifications."""
    cut, skipped, simple, chosen = off
    program = with_steps(simple, with_simplest, program)
    for position in reversed(sorted({*cut, *skipped})[: len(program) - settings.min_ops]):
        program = cut_out([position], program) if position in cut else bypassed(position, 0, program)
    plainer = program = rebuild(program, settings, random.Random(0))
    wanted = {_SIMPLIFICATIONS[index] for index in chosen}
    for kind, group in groupby(list(simplifications(program, settings)), lambda each: each.kind):
        for index, each in enumerate(group):
            plainer = each.change(plainer) if (kind, index) in wanted else plainer
    program = program if plainer is program else rebuild(plainer, settings, random.Random(0))
    valid = len(program) >= settings.min_ops and satisfied(program, Call(program.bindings))
    return with_input(program, settings) if valid else reject()


def strategy_for(settings: Settings, grow_to: int) -> st.SearchStrategy[Program]:
    # Two characters for the seed, then one a move. Hypothesis shrinks a string by deleting characters, as it would
    # a list of integers. But it fills a run with near copies of a list, and mixes constants from the user's modules
    # into integers, so that a seed would give other programs after an edit.
    least = max(1, settings.min_ops // 2) if settings.min_ops <= SMALL else 1
    genes = st.text(_GENES, min_size=2 + least, max_size=2 + min(settings.max_ops, SMALL))
    grown = lru_cache(maxsize=4)(partial(_grown, settings, grow_to))  # shrinking prunes one program many times

    @st.composite
    def programs(draw: st.DrawFn) -> Program:
        program = grown(draw(genes))
        # How many switches there are depends on the unpruned program alone, so each keeps its meaning.
        groups = [draw(_switches(count)) for count in (*[len(program)] * 3, len(_SIMPLIFICATIONS))]
        off = [[index for index, is_on in enumerate(group) if not is_on] for group in groups]
        return _pruned(program, settings, off) if any(off) else program

    return programs()
