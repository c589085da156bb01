"""Every reason for which a failure doesn't fail the check. Importing this costs no torch."""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from fxlab.oracles.mismatch import Mismatch, Severity


class Ground(Enum):
    """What an exemption rests on. It decides which failures it can cover."""

    GRAPH = auto()  # the graph is beyond the host's usual ones, so the pass may fail loudly, but not be silently wrong
    VALUES = auto()  # fxlab chose values that have no one right result, or that a declared domain leaves out
    REFERENCE = auto()  # eager can't stand for what the graph means


class Exemption(NamedTuple):
    """`applies` names a function of `subjects/exempting.py`. The others are claimed where their evidence is at hand."""

    name: str
    reason: str  # what the failure needs
    ground: Ground
    applies: str = ""

    def covers(self, mismatch: Mismatch) -> bool:
        return self.ground is not Ground.GRAPH or mismatch.symptom.severity >= Severity.LOUD

    def given_to(self, mismatch: Mismatch, reason: str = "") -> Mismatch:
        """`reason` says more exactly what this failure needs."""
        return replace(mismatch, exemption=self.name, needs=reason or self.reason)


EXEMPTIONS = {
    exemption.name: exemption
    for exemption in (
        Exemption("backend-metadata", "a backend that ignores metadata", Ground.REFERENCE, "declared_metadata"),
        Exemption("folded-quantization", "a backend that ignores its scales", Ground.REFERENCE, "folded_quantization"),
        Exemption("kernels-disagree", "a call that only some kernels accept", Ground.REFERENCE, "kernels_disagree"),
        Exemption("non-finite", "a NaN or an infinity", Ground.VALUES),
        Exemption("quantization-limits", "a quantized integer outside its limits", Ground.VALUES),
        Exemption("ignored-out-dtype", "an out_dtype that eager's own kernel ignores", Ground.VALUES),
        Exemption("repeated-index", "two writes to one element in a single call", Ground.VALUES),
        Exemption("wide-integer", "an integer that the device can't hold", Ground.VALUES, "wide_integer"),
        Exemption("empty-tensor", "an empty tensor", Ground.GRAPH, "empty_tensor"),
        Exemption("unusual-program", "a program beyond the host's usual ones", Ground.GRAPH, "unusual_program"),
        Exemption("foreign-operator", "an operator that the backend doesn't take", Ground.GRAPH, "foreign_operator"),
        Exemption("degenerate-call", "a call that computes nothing of use", Ground.GRAPH, "degenerate"),
        Exemption("unusual-quantization", "what no quantizer leaves", Ground.GRAPH, "unusual_quantization"),
        Exemption("constant-name", "a weight that is named like a tracer's constant", Ground.GRAPH, "constant_name"),
        Exemption("host-pipeline", "a graph that the host's pipeline doesn't give to the pass", Ground.GRAPH),
        Exemption("says-unsupported", "a graph that the pass says it doesn't support", Ground.GRAPH),
    )
}
NAMES = tuple(EXEMPTIONS)
