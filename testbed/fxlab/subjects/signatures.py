"""Tracers take functions as well as modules, and name a trace's inputs after the parameters."""

import random
from typing import Any, NamedTuple

from fxgen import Program
from fxgen.toolkit import tensor_inputs


class Signature(NamedTuple):
    """The parameters of a function that calls the program."""

    leading: int  # how many are positional-only
    positional: list[str]  # those too
    keywords: list[str]  # keyword-only
    optional: bool  # a last one with a default, which no call gives

    def __str__(self) -> str:
        first, rest = self.positional[: self.leading], self.positional[self.leading :]
        keywords = ["*", *self.keywords] if self.keywords else []
        return ", ".join([*first, *["/"] * bool(first), *rest, *keywords, *["option=None"] * self.optional])

    def source(self) -> str:
        return f"def function({self}):\n    return net({', '.join([*self.positional, *self.keywords])})"

    def function(self, net: Any) -> Any:
        scope = {"net": net, "__name__": __name__}
        exec(self.source(), scope)
        return scope["function"]


def draw_signature(program: Program, seed: int) -> Signature | None:
    """For half of the programs with no weights, which a trace of a function would hold as constants."""
    rng = random.Random(seed)
    if any(leaf.kind != "input" for leaf in program.leaves) or tensor_inputs(program) != program or rng.random() < 0.5:
        return None
    names = [f"x{index}" for index in range(len(program.leaves))]
    count, optional = sum(not leaf.keyword for leaf in program.leaves), rng.random() < 0.5
    # torch.jit.trace takes its examples all by position or all by keyword, so it can't be given both kinds.
    leading = rng.randint(0, count) if count == len(names) else 0
    return Signature(leading, names[:count], names[count:], optional)
