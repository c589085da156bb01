"""What may be generated: the operators' rules, and the switches over them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import ceil
from typing import Any, NamedTuple

from fxgen.program import dtypes as dt
from fxgen.program.choices import StepKind, rule_id
from fxgen.program.contents import FREE_FILLS, LAYOUTS, NON_FINITE
from fxgen.program.expressions import is_non_finite
from fxgen.program.records import Effects, ProgramData
from fxgen.program.signature import tensor_inputs
from fxgen.program.sizes import is_static


class Rule(NamedTuple):
    """One entry of the operator table."""

    name: str
    family: str
    build: Callable[[Any], None]  # takes the Builder, and ends by calling its `emit`
    aka: tuple[str, ...] = ()  # other names under which it shows in a graph
    needs: tuple[str, ...] = ()  # Settings flags that must be on
    data_sized: bool = False  # takes operands with data-dependent sizes
    weight: float = 1.0
    imports: tuple[str, ...] = ()
    effects: Effects = Effects()
    overload_of: str = ""  # a rule for the same operator. A focus on that one takes in this one too

    @property
    def kind(self) -> StepKind:
        return rule_id(self.name).kind

    @property
    def operator(self) -> str:
        return rule_id(self.name).operator


@dataclass(frozen=True)
class Settings:
    rules: Mapping[str, Rule]
    min_ops: int = 1
    max_ops: int = 20
    dtypes: tuple[str, ...] = dt.EVERY
    symbolic: bool = True
    mutation: bool = True
    randomness: bool = True
    data_dependent: bool = True
    max_elements: int = 4096
    device: str = "cpu"  # the type of device that programs must be able to run on
    finite: bool = False  # no NaN or infinity among inputs, weights and literals
    contiguous: bool = False  # no odd layouts of inputs and weights
    tensor_inputs: bool = False  # no input is a container, a number or None

    @cached_property
    def families(self) -> dict[str, list[str]]:
        families: dict[str, list[str]] = {}
        for name, rule in self.rules.items():
            families.setdefault(rule.family, []).append(name)
        return families

    @cached_property
    def overloads(self) -> dict[str, str]:
        return {rule.overload_of: name for name, rule in self.rules.items() if rule.overload_of}

    @cached_property
    def layers(self) -> list[str]:
        """The rules of `nn` layers, each as often as its weight says."""
        return [
            name for name, rule in self.rules.items() if name[0].isupper() for _ in range(ceil(5 * min(rule.weight, 1)))
        ]

    @cached_property
    def draws(self) -> dict[str, tuple[list[str], list[float]]]:
        """For each family, the operators that are drawn at random and their cumulative weights."""
        drawn = {family: [name for name in names if self.rules[name].weight] for family, names in self.families.items()}
        return {
            family: (names, list(accumulate(self.rules[name].weight for name in names)))
            for family, names in drawn.items()
            if names
        }

    def allows(self, program: ProgramData) -> bool:
        """Whether the program has only operators and features that are switched on. Imported steps always are."""
        ours = [step for step in program.steps if step.kind is StepKind.BUILT_IN]
        free = [leaf for leaf in program.leaves if leaf.kind != "layer" and leaf.fill in FREE_FILLS]
        return (
            all(step.op in self.rules for step in ours)
            and (self.mutation or all(step.writes is None for step in program.steps))
            and (self.symbolic or all(is_static(size) for leaf in free for size in leaf.type.shape or ()))
            and all(leaf.type.dtype in (*self.dtypes, "bool") for leaf in free)
            and (not self.contiguous or all(leaf.layout == LAYOUTS[0] for leaf in program.leaves))
            and (not self.tensor_inputs or tensor_inputs(program) == program)
            and (not self.finite or _is_finite(program))
        )


def _is_finite(program: ProgramData) -> bool:
    return (
        program.finite
        and all(leaf.fill not in NON_FINITE for leaf in program.leaves)
        and not any(is_non_finite(literal) for step in program.steps for literal in step.literals)
    )
