"""Choosing operators: each program draws its own mix of them (swarm testing), which a focus can tilt."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.dice import weighted

_SCOPES = (
    "", "", "", "block0", "block1", "block0.inner", "block0_inner", "layers[0]", "layers[1]", "heads[main]",
    "block0.layers[0].inner", "block1.inner.inner",
)  # fmt: skip


@dataclass(frozen=True)
class Focus:
    """What to favour. It changes how often things are generated, never what can be."""

    ops: tuple[str, ...] = ()
    idioms: Mapping[str, float] = field(default_factory=dict)  # multiplies an idiom's weight
    scalars: tuple[Any, ...] = ()
    symbolic: float = 0.5  # the share of programs with symbolic sizes
    strength: float = 0.8  # the share of operators that come from `ops`
    openings: tuple[str, ...] = ()  # idioms, of which each program starts with one; "" stands for none
    swaps: float = 0.0  # the share of variations that only put another operator in a step's place
    sites: frozenset[str] = frozenset()  # the operators to edit when varying a program; by default, the main ones

    @cached_property
    def main_ops(self) -> frozenset[str]:
        """`ops` repeats each name by its weight. These are the heavier ones."""
        counts = Counter(self.ops)
        return frozenset(name for name, count in counts.items() if 3 * count >= max(counts.values()))


NO_FOCUS = Focus()


def chain_ops(chain: str) -> set[str]:
    return {name for step in chain.split(";") for name in step.split()[0].split("|")}


@lru_cache(maxsize=64)
def _chain_odds(chains: tuple[str, ...], named: frozenset[str]) -> list[float]:
    shares = [[bool(chain_ops(step) & named) for step in chain.split(";")] for chain in chains]
    return list(accumulate(max(0.02, 1 / len(chains)) + (sum(hits) / len(hits)) ** 4 for hits in shares))


class RulePicker:
    """Picks the operators that a builder applies."""

    def __init__(self, builder: Builder, focus: Focus) -> None:
        self.builder, self.rng, self.focus = builder, builder.rng, focus
        rules, rng = builder.settings.rules, builder.rng
        self.focused = [name for name in focus.ops if name in rules]
        if overloads := builder.settings.overloads:
            self.focused += [overloads[name] for name in self.focused if name in overloads][::2]
        if self.focused and rng.random() < 0.5:
            self.focused = rng.sample(self.focused, min(len(self.focused), rng.randint(1, 4)))
        families = list(builder.settings.draws)
        if rng.random() < 0.6:
            chosen = {"arithmetic", "custom", *rng.sample(families, min(len(families), rng.randint(2, 7)))}
            families = [family for family in families if family in chosen]
        self.families = [builder.settings.draws[family] for family in families]
        self.weights = list(accumulate(weights[-1] for _, weights in self.families))
        builder.scalars = [*builder.scalars, *focus.scalars]
        builder.favoured = self.focused

    def op(self) -> str:
        if self.focused and self.rng.random() < self.focus.strength:
            return self.rng.choice(self.focused)
        return weighted(self.rng, *weighted(self.rng, self.families, self.weights))

    def among(self, names: Sequence[str]) -> str:
        allowed = [name for name in names if name in self.builder.settings.rules]
        favoured = [name for name in allowed if name.removesuffix("_by_size") in self.focus.main_ops]
        if not allowed:
            raise Misfit
        return self.rng.choice(favoured if favoured and self.rng.random() < 0.85 else allowed)

    def family(self, family: str) -> list[str]:
        return self.builder.settings.families.get(family, [])

    def relative(self, name: str) -> str:
        rule = self.builder.settings.rules.get(name)
        return self.among(self.family(rule.family)) if rule else self.op()

    def chain(self, chains: tuple[str, ...]) -> str:
        if not self.focused:
            return self.rng.choice(chains)
        return weighted(self.rng, chains, _chain_odds(chains, self.focus.main_ops))

    def single(self, *operands: Value) -> list[Value]:
        for _ in range(0 if self.builder.full else 8):
            with suppress(Misfit):
                return self.builder.apply(self.op(), *operands)
        raise Misfit

    def enter_scope(self) -> None:
        self.builder.scope = self.rng.choice([scope for scope in _SCOPES if scope != self.builder.scope])

    def attempt(self, action: Callable[[], Any]) -> None:
        """Runs an action as far as it fits."""
        with suppress(Misfit):
            action()
