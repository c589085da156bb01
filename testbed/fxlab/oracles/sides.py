"""What oracles are given: both sides of one call, or a graph after a pass."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import torch

from fxlab.irs.admission import Admission
from fxlab.oracles.mismatch import Key
from fxlab.oracles.observation import Observation, Probe, Runnable
from fxlab.oracles.rounding.allowance import Rounding


class Judged(NamedTuple):
    """Elements whose values were held against eager's. Any that no oracle vouches for count as unjudged."""

    elements: int
    less_accurate: bool = False  # others were left out since the graph lost accuracy on extreme values


def describe(key: Key) -> str:
    group, path = key
    if group == "gradient":
        return f"the gradient of {'input' if path.startswith('[') else ''}{path}"
    return {"state": f"attribute {path}", "earlier": f"the previous call's output{path}"}.get(group, f"{group}{path}")


@dataclass
class Sides:
    """The last of some calls, in eager and in the graph. An oracle gets it only if neither side raised."""

    reference: Runnable
    transformed: Runnable
    probes: Sequence[Probe]  # with the earlier ones whose writes it may depend on
    oracles: Collection[str]
    gradients: bool
    written: set[str]  # the attributes that eager writes, on any call
    expected: Observation
    actual: Observation
    earlier_expected: Observation | None
    earlier_actual: Observation | None
    after_a_draw: bool  # eager has drawn random numbers, on this call or an earlier one

    @cached_property
    def keys(self) -> list[Key]:
        """What must agree. An attribute that eager never writes needn't."""
        if self.gradients:
            return [key for key in self.expected.values if key[0] in ("gradient", "output")]
        return [key for key in self.expected.values if key[0] != "state" or key[1] in self.written]

    @cached_property
    def pairs(self) -> dict[Key, tuple[torch.Tensor, torch.Tensor]]:
        """Eager's tensor and the graph's, wherever their values can be compared."""
        if self.after_a_draw and "randomness" not in self.oracles:
            return {}
        both = ((key, self.expected.values[key], self.actual.values.get(key)) for key in self.keys)
        return {
            key: (wanted, found if found.is_quantized else found.to(wanted.device, wanted.dtype))
            for key, wanted, found in both
            if found is not None and found.shape == wanted.shape and found.is_quantized == wanted.is_quantized
        }

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.reference, self.transformed, self.probes, self.gradients)

    def is_result(self, key: Key) -> bool:
        """An input that is still as it was given is no evidence."""
        return key[0] != "input" or key[1] in self.expected.written_inputs

    def sources(self, key: Key) -> tuple[str, str]:
        """How a reproducer reaches the graph's tensor, and eager's."""
        return self._source(key, "actual", self.transformed), self._source(key, "expected", self.reference)

    def _source(self, key: Key, side: str, runnable: Runnable) -> str:
        group, path = key
        if group == "gradient":
            return f"gradient({side}, {self._source(('input' if path[0] == '[' else 'state', path), side, runnable)})"
        if group == "state":
            return runnable.state[path].source
        return {"output": side, "input": f"{side}_inputs", "earlier": "earlier"}[group] + path


class Rewrite(Protocol):
    """A graph after a pass."""

    module: Any  # what is called in place of eager
    target: Any  # what the pass gave
    runnable: Runnable
    changed: bool  # the pass changed more than metadata
    touched: bool  # the pass changed something in it, if only metadata
    given_metadata: list[Any]  # each `val` and `tensor_meta` that the graph had before the pass
    fakes: list[Any]  # the captured inputs
    admission: Admission  # of those, before the pass ran

    @property
    def untouched(self) -> "Rewrite":
        """The same capture, without the pass."""

    def example_inputs(self) -> list[Any] | None:
        """Fresh values for the placeholders, if they are known."""

    def other_sizes(self) -> Iterator[tuple[list[Any], str]]:
        """Valid inputs at other sizes, each with source that builds them."""

    def run_again(self) -> Any:
        """Gives what a second run of the pass makes of `target`."""
