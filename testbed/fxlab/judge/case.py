"""One thing to judge."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from fxgen import Program
from fxgen.toolkit import Call
from fxlab.exemptions import EXEMPTIONS, Ground
from fxlab.irs.ir import IR
from fxlab.oracles.table import OPTIONAL, select
from fxlab.oracles.tolerance import Tolerance

_BEYOND_A_QUICK_TRIAL = frozenset(OPTIONAL) - {"gradients"}
_THOROUGH_EVERY = 8  # sketches, while they are watched


class Role(StrEnum):
    """Why a call is made. Findings store these names."""

    EXAMPLE = "example"
    VALUES = "values"
    SIZES = "sizes"
    BREAKING = "breaking"  # it breaks a `torch._check`


class Scheduled(NamedTuple):
    call: Call
    role: Role


@dataclass(frozen=True)
class Case:
    """A program, an IR and its calls."""

    program: Program
    ir: IR
    device: str = "cpu"
    oracles: frozenset[str] = select()
    seed: int = 0  # it decides the calls
    calls: tuple[Scheduled, ...] = ()  # a stored finding's, made before the usual ones
    explain: bool = False  # also work out what a reader of the finding needs
    shrinking: str = ""  # the kind of failure that this is a smaller try at
    trusts_capture: bool = False  # don't check a failure against the untouched graph
    passes: int | None = None  # run only so many of the passes
    earlier: str = ""  # what has been done to the graph before the pass gets it: one of the ways in `earlier.py`
    in_pipeline: bool = False  # only ask whether the host's whole pipeline raises
    whole: tuple[str, ...] = ()  # overloads that the capture must not decompose, such as "linear.default"
    finite: bool = False  # a difference that needs a NaN or an infinity is outside the subject's domain
    tolerance: Tolerance = Tolerance()
    watched: bool = True  # otherwise the lines and comparisons of the pass go unseen, and a cheap graph only screens
    thorough: bool = False  # it gets no quick trial
    spoilt: bool = False  # a positive control: the pass's result is made wrong before it is judged
    strict: bool = False  # the user has said that it is a graph for the pass, which may neither refuse nor fail on it
    given: int | None = None  # which of the subject's examples stands in the place of the program
    has_own_values: bool = False  # and the user chose its inputs too

    def grants(self, exemption: str) -> bool:
        barred = {Ground.GRAPH: self.strict, Ground.VALUES: self.has_own_values, Ground.REFERENCE: False}
        return exemption not in self.oracles and not barred[EXEMPTIONS[exemption].ground]

    @cached_property
    def is_direct(self) -> bool:
        """Whether it first gets the quick trial of `direct.py`."""
        is_special = self.shrinking or self.spoilt or self.explain or self.calls or self.strict or self.in_pipeline
        is_thorough = self.thorough or (self.watched and not (self.ir.screens and self.seed % _THOROUGH_EVERY))
        is_plain = not (is_thorough or is_special) and self.device == "cpu" and self.given is None
        return (
            is_plain
            and self.oracles.isdisjoint(_BEYOND_A_QUICK_TRIAL)
            and self.ir.is_cheap
            and not self.program.has_collectives
        )

    @property
    def is_followed(self) -> bool:
        """Whether the lines of the pass are. Shrinking goes only by how a failure looks."""
        return not (self.shrinking or (self.is_direct and not self.watched))

    @property
    def has_state(self) -> bool:
        """Whether a call may change a weight."""
        trains = self.program.training or any(leaf.traits for leaf in self.program.leaves)
        return trains or any(step.writes is not None for step in self.program.steps)

    @property
    def capturing_ir(self) -> IR:
        return replace(self.ir, whole=self.whole) if self.whole else self.ir

    @property
    def example(self) -> Scheduled:
        return Scheduled(Call(self.program.bindings), Role.EXAMPLE)
