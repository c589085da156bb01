"""The same program inside a narrower domain, which shows whether a failure needs something outside it."""

import math
from dataclasses import replace
from typing import Any

from fxgen.grow.settings import Settings
from fxgen.program.contents import LAYOUTS, NON_FINITE
from fxgen.program.expressions import LARGE, is_non_finite, mapped
from fxgen.program.program import Program
from fxgen.program.records import Step


def _finite_step(step: Step) -> Step:
    def stand_in(node: Any) -> Any:
        if not is_non_finite(node):
            return node
        # A norm of a large order would overflow.
        return 2 if "norm" in step.op else 0.0 if math.isnan(node) else math.copysign(LARGE, node)

    if not any(map(is_non_finite, step.literals)):
        return step
    choices = step.choices | {name: stand_in(value) for name, value in step.choices.items()}
    return replace(step, operation=mapped(step.operation, stand_in), choices=choices)


def narrowed(program: Program, settings: Settings) -> Program:
    """The program with the same steps, made finite and contiguous where the settings ask for that."""
    if settings.contiguous:
        program = replace(program, leaves=tuple(replace(leaf, layout=LAYOUTS[0]) for leaf in program.leaves))
    if settings.finite:
        leaves = tuple(replace(leaf, fill="normal") if leaf.fill in NON_FINITE else leaf for leaf in program.leaves)
        program = replace(program, leaves=leaves, steps=tuple(map(_finite_step, program.steps)), finite=True)
    return program
