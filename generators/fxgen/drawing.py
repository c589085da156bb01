"""A program as Hypothesis's choices: a short string that grows it, then switches that only shrinking turns off."""

from functools import lru_cache
from typing import Any

import torch
from hypothesis import reject
from hypothesis import strategies as st

from fxgen.edit.pruning import pruned, switches
from fxgen.grow.chooser import Focus
from fxgen.grow.generation import SMALL, generate
from fxgen.grow.settings import Settings
from fxgen.program.program import Program
from fxgen.program.rendering import TORCH_IMPORTS
from fxgen.program.running import base_namespace

_FIRST_GENE = 0x4E00
_GENES = st.characters(min_codepoint=_FIRST_GENE, max_codepoint=0x9FFF)
_LIKELY_GENES = 256  # Hypothesis draws most characters from this many at the start of an alphabet
_NEARLY_ALWAYS = 1 - 2**-40  # with 1, Hypothesis would never try False


class _Switches(st.SearchStrategy[tuple[bool, ...]]):
    """A strategy of their own lets Hypothesis turn a whole group off at once."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def do_draw(self, data: Any) -> tuple[bool, ...]:
        return tuple([data.draw_boolean(_NEARLY_ALWAYS) for _ in range(self.count)])


class Programs(st.SearchStrategy[Program]):
    def __init__(self, settings: Settings, focus: Focus, grow_to: int = 0) -> None:
        super().__init__()
        self.settings, self.focus, self.grow_to = settings, focus, grow_to
        # Two characters for the seed, then one a move. Hypothesis shrinks a string by deleting characters, as it would
        # a list of integers. But it fills a run with near copies of a list, and mixes constants from the user's modules
        # into integers, so that a seed would give other programs after an edit.
        least = max(1, settings.min_ops // 2) if settings.min_ops <= SMALL else 1
        self._genes = st.text(_GENES, min_size=2 + least, max_size=2 + min(settings.max_ops, SMALL))
        self._grown = lru_cache(maxsize=4)(self._grow)  # shrinking prunes one program many times

    def _grow(self, genes: str) -> Program:
        first, second, *moves = map(ord, genes)
        least, most = self.settings.min_ops, self.settings.max_ops
        # The moves make a small program. Where more is allowed, the first character also says how large it grows.
        share = (first - _FIRST_GENE) % _LIKELY_GENES / (_LIKELY_GENES - 1)
        size = round(least + share * (most - least)) if most > SMALL else least
        return generate(self.settings, first << 16 | second, moves, self.focus, max(size, self.grow_to))

    def do_validate(self) -> None:
        """Loads what torch would load in the first example to need it, which would then miss its deadline."""
        torch._check(True)
        for imports in {rule.imports for rule in self.settings.rules.values()}:
            base_namespace("\n".join([*TORCH_IMPORTS, *imports]))

    def do_draw(self, data: Any) -> Program:
        program = self._grown(data.draw(self._genes))
        keep = switches(program, lambda count: data.draw(_Switches(count)))
        smaller = pruned(program, keep, self.settings)
        return reject() if smaller is None else smaller

    def __repr__(self) -> str:
        return f"programs(min_ops={self.settings.min_ops}, max_ops={self.settings.max_ops})"
