"""Calls of a program at other sizes and values, satisfying its checks or breaking them."""

import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from fxgen.program.contents import NON_FINITE, REGIMES, tensor
from fxgen.program.records import Inputs, Leaf, ProgramData
from fxgen.program.signature import arranged
from fxgen.program.sizes import Size, concrete, evaluate
from fxgen.program.traits import ALIASED, NEEDS_GRADIENT

MAX_SIZE = 7
# What a control input may set its symbol to. A mask's symbol is how many of its elements are true.
DOMAINS: dict[str, tuple[Any, ...]] = {
    "int64": tuple(range(9)),
    "float32": (-2.0, -0.5, 0.0, 0.5, 1.0, 1.5, 3.0),
    "bool": tuple(range(7)),
}
CONTROL_SHAPES = {"int64": (2,), "float32": (2,), "bool": (6,)}


class Call(NamedTuple):
    """A recipe for inputs. Seed 0 with the program's own bindings is its example."""

    bindings: tuple[tuple[str, Any], ...]
    seed: int = 0
    regime: str = "normal"

    @property
    def draw_seed(self) -> int:
        """Of torch's generators, while the call is made."""
        return self.seed + 1

    def within(self, program: ProgramData) -> "Call":
        """The call that the program really gets: a finite one takes ordinary values in place of NaN and infinity."""
        return self._replace(regime="normal") if program.finite and self.regime in NON_FINITE else self

    def inputs(self, program: ProgramData, device: str) -> Inputs:
        shared: dict[Any, torch.Tensor] = {}

        def make(leaf: Leaf) -> torch.Tensor:
            dtype = getattr(torch, leaf.type.dtype)
            if leaf.fill == "control":
                return torch.tensor(self.control(leaf), dtype=dtype, device=device)
            shape, seed, fill = self.within(program).contents(leaf)
            x = tensor(shape, dtype, seed, fill, leaf.layout, device)
            if ALIASED not in leaf.traits:
                return x.requires_grad_() if NEEDS_GRADIENT in leaf.traits else x
            first = shared.setdefault(leaf.type, x)
            return first.detach() if first is not x and leaf.seed % 2 else first

        return arranged(program, make)

    def contents(self, leaf: Leaf) -> tuple[tuple[int, ...], int, str | int]:
        fill = self.regime if leaf.fill == "normal" else leaf.fill
        return concrete(leaf.type.shape or (), dict(self.bindings)), leaf.seed + 1000 * self.seed, fill

    def control(self, leaf: Leaf) -> list[Any]:
        value = dict(self.bindings)[f"u{leaf.id}"]
        if leaf.type.dtype == "bool":
            return [rank < value for rank in (2, 0, 4, 1, 5, 3)]
        return [value, value]


def holds(condition: str, bindings: Mapping[str, Any]) -> bool:
    return bool(evaluate(condition, bindings))


def satisfied(program: ProgramData, call: Call) -> bool:
    """Whether the call passes every torch._check in the program."""
    return all(holds(step.condition, dict(call.bindings)) for step in program.steps if step.condition)


def _declaration(program: ProgramData, size: Size, declared: str) -> Any:
    """None for `Dim.AUTO`, "unbacked", or `scale * Dim(name, least, most) + shift` as those five."""
    shift, scaled = size.as_coeff_Add()
    scale, root = scaled.as_coeff_Mul()
    if declared == "auto" or not root.is_Symbol:
        return None
    least, example = dict(program.minimums).get(root.name, 0), dict(program.bindings)[root.name]
    if declared == "unbacked":
        # An operator that needs some least size would make the capture ask what it can't know.
        return declared if size is root and not least else None
    most = max(example + 1, MAX_SIZE - 1) if declared == "bounded" else None
    return (f"n{root.name[1:]}", max(least, 2), most, int(scale), int(shift)) if example > 1 else None


def dynamic_dims(program: ProgramData) -> list[dict[int, Any]]:
    """For each input, its dimensions of symbolic size, and how each is declared."""
    return [
        {dim: _declaration(program, size, leaf.declared) for dim, size in leaf.symbolic_sizes.items()}
        for leaf in program.input_leaves()
    ]


def redrawn(program: ProgramData, rng: random.Random, smallest: int | None) -> tuple[tuple[str, Any], ...]:
    domains = {f"u{leaf.id}": DOMAINS[leaf.type.dtype] for leaf in program.leaves if leaf.fill == "control"}
    minimums = dict(program.minimums)
    bindings = []
    for name, value in program.bindings:
        if name in domains:
            value = rng.choice(domains[name])
        elif smallest is not None:
            low = max(minimums.get(name, 0), smallest)
            value = rng.randint(low, max(low + 2, MAX_SIZE if smallest > 1 else 3))
        bindings.append((name, value))
    return tuple(bindings)


def draw_call(program: ProgramData, rng: random.Random, *, smallest: int | None = 2, valid: bool = True) -> Call | None:
    """A call with sizes from `smallest` up (None keeps the example's) that passes the checks, or that breaks one.

    None means that no breaking call was found. A valid call always exists: the example's sizes are one.
    """
    seed, regime = rng.randrange(1, 1000), rng.choice(REGIMES)
    for _ in range(40):
        call = Call(redrawn(program, rng, smallest), seed, regime)
        if satisfied(program, call) == valid:
            return call.within(program)
    return Call(program.bindings, seed, regime).within(program) if valid else None
