"""Compares a transformed callable with its reference, call by call."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from fxlab.errors import first_line
from fxlab.exemptions import EXEMPTIONS
from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.oracles.observation import Observation, Probe, Runnable, observe, observe_one
from fxlab.oracles.sides import Judged, Sides
from fxlab.oracles.state import identical
from fxlab.oracles.table import call_checks

_ASSERT_WORDS = ("Runtime assertion failed", "Expected cond to be True", "Invalid value range")
_MAY_BE_LEFT_OPEN = (Symptom.VALUE, Symptom.DTYPE, Symptom.GRAPH_RAISES)


class Comparison:
    """Makes the calls on both sides. Asking for mismatches then fills in the counts of elements."""

    def __init__(
        self,
        reference: Runnable,
        transformed: Runnable,
        probes: Sequence[Probe],
        oracles: Collection[str],
        expected: Sequence[Observation] | None = None,
        gradients: bool = False,
    ) -> None:
        self.reference, self.probes, self.oracles, self.gradients = reference, probes, oracles, gradients
        self.expected = expected or observe(reference, probes, gradients)
        self.written = {path for seen in self.expected for path in seen.written}
        # Only what the reference writes, or differentiates, has to be there.
        kept = {k: slot for k, slot in transformed.state.items() if k in self.written or gradients}
        self.transformed = replace(transformed, state=kept, private=[*transformed.private, *transformed.state.values()])
        self.actual = observe(self.transformed, probes, gradients)
        self.elements = self.judged = 0
        self.less_accurate = False

    @cached_property
    def calls_leave_state(self) -> bool:
        """A pass may give the graph a tensor that it writes, where the reference has none."""
        if self.written:
            return True
        with self.transformed.restored():
            observe_one(self.transformed, self.probes[0], self.gradients)
            return not all(identical(slot.original, slot.initial) for slot in self.transformed.private)

    def _errors(self, call: int) -> Iterator[Mismatch]:
        expected, actual = self.expected[call].error, self.actual[call].error
        if expected is None and actual is not None:
            kind = "checks" if any(words in str(actual) for words in _ASSERT_WORDS) else "error"
            yield from_exception(kind, Symptom.GRAPH_RAISES, "eager runs, but the graph raises", actual)
        elif expected and not actual and self.probes[call].breaking and "checks" in self.oracles:
            yield Mismatch("checks", Symptom.ACCEPTS, f"the graph returns, but eager raises {first_line(expected, 60)}")

    def _sides(self, call: int) -> Sides:
        wanted, found = (self.expected[call - 1], self.actual[call - 1]) if call else (None, None)
        return Sides(
            self.reference, self.transformed, self.probes[0 if self.written else call : call + 1], self.oracles,
            self.gradients, self.written, self.expected[call], self.actual[call], wanted, found,
            after_a_draw=any(seen.random_state for seen in self.expected[: call + 1]),
        )  # fmt: skip

    def _oracles(self, sides: Sides) -> Iterator[Mismatch]:
        self.elements += sum(sides.expected.values[key].numel() for key in sides.keys if sides.is_result(key))
        for check in call_checks(self.oracles):
            for found in check(sides):
                if isinstance(found, Judged):
                    self.judged += found.elements
                    self.less_accurate |= found.less_accurate
                else:
                    yield found
                    if found.symptom is Symptom.CONTAINER:  # the sides' tensors can't be paired
                        return

    def at(self, call: int) -> Iterator[Mismatch]:
        raised = self.expected[call].error or self.actual[call].error
        sides = self._sides(call)
        for found in self._errors(call) if raised else self._oracles(sides):
            may_be_open = found.symptom in _MAY_BE_LEFT_OPEN and not found.exemption
            if may_be_open and (name := sides.rounding.monitor.unspecified):
                found = EXEMPTIONS[name].given_to(found)
            yield replace(found, call=call)

    def mismatches(self) -> Iterator[Mismatch]:
        for call in range(len(self.probes)):
            yield from self.at(call)
            # One side has made the call's writes and the other hasn't, so every later call would differ.
            if self.written and bool(self.expected[call].error) != bool(self.actual[call].error):
                return
