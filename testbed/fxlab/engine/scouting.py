"""Screening programs on sketches, between the real captures that alone decide a verdict."""

from dataclasses import dataclass

from fxlab.engine.plan import Plan
from fxlab.engine.search import Search

# Sketches to each real capture, for about half of the time. A count, so that a seed gives the same run anywhere.
_SKETCHES = {"export": 16, "aten": 10, "core": 60}
_MAX_DOUBT = 6


@dataclass
class Scout:
    """Decides when the next program is a sketch."""

    search: Search
    due: int = 0  # sketches to go before the next real capture
    rest: int = 0  # real captures to go before the next sketch
    doubt: float = 0.0

    def after_real(self, plan: Plan, ir: str, real: Search) -> None:
        self.rest -= 1
        if self.rest >= 0 or not (plan.steered and plan.sketches(ir)):
            return
        # A sketch has fixed sizes and no checks, which may be all that the pass looks at.
        idle = not self.search.corpus.recent and (plan.minds_checks or bool(real.corpus.recent))
        self.due = _SKETCHES[ir] // (8 if idle else 1)

    def vindicated(self) -> None:
        """The pass rewrote a sketch without harm."""
        self.doubt = max(self.doubt - 0.1, 0)

    def misled(self) -> None:
        """A sketch failed and the real graph didn't. A pass that needs what sketches lack gets ever fewer."""
        self.doubt = min(self.doubt + 1, _MAX_DOUBT)
        self.rest = 2 ** int(self.doubt) - 2
