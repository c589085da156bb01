"""How far each element of a result may lie from eager's, and what it means when it lies further."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import torch

from fxlab.oracles.draws import DrawsByIndex
from fxlab.oracles.mismatch import Key
from fxlab.oracles.monitor import CompositeLimits, RunMonitor
from fxlab.oracles.observation import Observation, Probe, Runnable, observe_one
from fxlab.oracles.rounding.jitter import Jitter
from fxlab.oracles.rounding.kernels import plain_kernels
from fxlab.oracles.rounding.precise import Precise
from fxlab.oracles.state import widened
from fxlab.oracles.tolerance import Tolerance
from fxlab.timing import testbed_at_work

TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
_JITTERED_RUNS = 32
_RUNS_WITHOUT_ARITHMETIC = 8  # these vary only the signs of zeros and the bits of NaNs
_FEWEST_RUNS = 6  # these show about how far a result moves, if nothing in it jumps
_SAFETY = 4  # how far beyond the largest move a difference may lie
_CHAOTIC = 0.25  # an element that rounding moves by this share of its size could be anything
_GROSS = 16  # allowances
_QUANTIZED_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.uint16)


def _wide(x: torch.Tensor) -> torch.Tensor:
    x = x.dequantize() if x.is_quantized else x
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def _distance(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Per element. Infinite where integers differ, or only one side is NaN or infinite."""
    if not (first.is_floating_point() or first.is_complex() or first.is_quantized):
        return torch.where(first != second, torch.inf, 0.0).double()
    first, second = _wide(first), _wide(second)
    same = (first == second) | (first.isnan() & second.isnan())
    return torch.where(same, 0.0, (first - second).abs().nan_to_num(torch.inf, torch.inf))


def _size(x: torch.Tensor) -> torch.Tensor:
    return _wide(x).abs().nan_to_num(0, 0)


def _base_tolerance(x: torch.Tensor) -> torch.Tensor:
    """Its absolute part shrinks with the tensor, or all small results would be equal."""
    size = _size(x)
    return TOLERANCES.get(x.dtype.to_real(), 0) * (size + min(float(size.max()) or 1, 1))


def close(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    """Whether they agree with no allowance but the one that every element has."""
    if expected is actual or torch.equal(widened(expected), widened(actual)):
        return True
    return bool((_distance(expected, actual) <= _base_tolerance(expected)).all())


class Difference:
    """One tensor on both sides."""

    def __init__(self, expected: torch.Tensor, actual: torch.Tensor) -> None:
        if expected.is_quantized:
            expected, actual = expected.dequantize(), actual.dequantize()
        self.expected, self.actual = widened(expected), widened(actual)
        self.error = _distance(expected, actual)
        self.base = self.allowed = _base_tolerance(expected)
        self.large = _CHAOTIC * (1 + _size(expected))

    def tolerate(self, tolerance: Tolerance, step: float) -> None:
        """Adds a lossy pass's slack. `step` is the scale of the quantization, and 0 if there is none."""
        if self.expected.is_floating_point() or self.expected.is_complex():
            slack = tolerance.atol + tolerance.rtol * _size(self.expected) + tolerance.steps * step
            self.base = self.allowed = self.base + slack
        elif step and self.expected.dtype in _QUANTIZED_INTEGERS:
            near = (_wide(self.expected) - _wide(self.actual)).abs() <= tolerance.steps
            self.error = torch.where(near, 0.0, self.error)

    def allow_for(self, rerun: torch.Tensor) -> None:
        """Widens the allowance by how far a rerun of eager has moved."""
        if rerun.shape != self.expected.shape:
            self.allowed = torch.full_like(self.allowed, torch.inf)
            return
        moved = _distance(self.expected, rerun)
        self.allowed = self.allowed.maximum(torch.where(moved > self.large, torch.inf, self.base + _SAFETY * moved))

    @property
    def beyond(self) -> torch.Tensor:
        return self.error > self.allowed

    @property
    def is_out_of_reach(self) -> bool:
        """Whether no more reruns could account for it. A NaN may still come of a small move across zero."""
        return bool(((self.error > _GROSS * self.allowed) & self.error.isfinite()).any())

    @property
    def gross(self) -> torch.Tensor:
        limit = (_GROSS * self.allowed).minimum(self.allowed + self.large)
        return (self.error > limit) & self.expected.isfinite()

    @property
    def excused(self) -> torch.Tensor:
        """Elements that differ, and pass only since eager's own value is as uncertain."""
        return (self.error > self.base) & (self.allowed > self.large)


class _PreciseRun(NamedTuple):
    mode: Precise
    real: dict[Key, torch.Tensor]
    precise: dict[Key, torch.Tensor]  # rounded once, to the real dtype


class Rounding:
    """Reruns the last of some calls. The earlier ones are made for the state that they leave."""

    def __init__(self, reference: Runnable, transformed: Runnable, probes: Sequence[Probe], gradients: bool) -> None:
        self.reference, self.transformed, self.probes, self.gradients = reference, transformed, probes, gradients

    @contextmanager
    def _rerun(self, runnable: Runnable, mode: Any = None) -> Iterator[Observation]:
        # The memory and time that this takes are fxlab's own.
        with runnable.restored(), testbed_at_work():
            for probe in self.probes:
                seen = observe_one(runnable, probe, self.gradients, mode)
            yield seen

    def _values_under(self, runnable: Runnable, mode: Any) -> dict[Key, torch.Tensor]:
        with self._rerun(runnable, mode) as seen:
            return seen.values

    def _precisely(self, runnable: Runnable) -> _PreciseRun:
        with self._rerun(runnable, mode := Precise()) as seen:
            precise = {key: mode.rounded(seen.live.get(key, x)) for key, x in seen.values.items()}
        return _PreciseRun(mode, seen.values, precise)

    @cached_property
    def _eager(self) -> _PreciseRun:
        return self._precisely(self.reference)

    @cached_property
    def _graph(self) -> _PreciseRun:
        return self._precisely(self.transformed)

    @cached_property
    def monitor(self) -> RunMonitor:
        """Of eager's run."""
        with CompositeLimits(monitor := RunMonitor()):
            self._values_under(self.reference, monitor)
        return monitor

    @cached_property
    def _with_plain_kernels(self) -> Observation:
        with plain_kernels(), self._rerun(self.reference) as seen:
            return seen

    @property
    def kernels_disagree(self) -> bool:
        """On whether the call is valid at all, or on the ranks of its results."""
        usual, plain = self._values_under(self.reference, None), self._with_plain_kernels
        if plain.error:
            return bool(usual) and not isinstance(plain.error, NotImplementedError)
        return any(key in usual and usual[key].dim() != value.dim() for key, value in plain.values.items())

    @cached_property
    def step(self) -> float:
        """Of eager's quantization, or else of what the pass has added."""
        if not (monitor := self.monitor).step:
            self._values_under(self.transformed, monitor := RunMonitor())
        return monitor.step

    def drawn_by_index(self) -> dict[Key, Difference]:
        """Both sides again, with draws that strides don't change. It is empty unless strides alone changed one."""
        if self.transformed.watch is None:
            return {}
        wanted = self._values_under(self.reference, eager := DrawsByIndex())
        found = self._values_under(self.transformed, graph := DrawsByIndex())
        # A rewrite of the draw itself answers for where its numbers land.
        if eager.operands != graph.operands or not (eager.reordered or graph.reordered):
            return {}
        alike = (key for key in wanted.keys() & found.keys() if wanted[key].shape == found[key].shape)
        return {key: Difference(wanted[key], found[key]) for key in alike if wanted[key].numel()}

    def _reruns(self) -> Iterator[dict[Key, torch.Tensor]]:
        yield self._eager.precise
        yield self._with_plain_kernels.values
        for seed in range(_JITTERED_RUNS if self._eager.mode.rounds else _RUNS_WITHOUT_ARITHMETIC):
            yield self._values_under(self.reference, Jitter(seed))

    def widen(self, differences: dict[Key, Difference]) -> None:
        """Gives each element the allowance that eager earns it, stopping once none needs more."""
        pending = dict(differences)
        for count, rerun in enumerate(self._reruns()):
            for key in pending.keys() & rerun.keys():
                pending[key].allow_for(rerun[key])
            if not (pending := {key: difference for key, difference in pending.items() if difference.beyond.any()}):
                return
            if count > _FEWEST_RUNS and not self._eager.mode.jumps and all(d.is_out_of_reach for d in pending.values()):
                return

    def only_less_accurate(self, key: Key, difference: Difference) -> torch.Tensor:
        """The elements at which the graph is eager's function when both run in float64."""
        nowhere = torch.zeros_like(difference.beyond)
        overflowed = ~difference.actual.isfinite() & ~difference.expected.isnan()
        if self.transformed.watch is None:
            # With no float64 run to tell by, only an overflow on extremes gets the benefit of the doubt.
            return nowhere if self.ordinary else overflowed
        runs = self._eager.precise.get(key), self._graph.precise.get(key), self._graph.real.get(key)
        eager, graph, again = (x if x is not None and x.shape == nowhere.shape else None for x in runs)
        if eager is None or graph is None or again is None:
            return nowhere
        agrees = _distance(eager, graph) <= difference.allowed
        if self._graph.mode.out_of_range:
            agrees |= overflowed
        # A graph that gives another answer each time has more wrong with it than its rounding.
        return agrees & (_distance(difference.actual, again.to(difference.actual.dtype)) <= difference.allowed)

    @property
    def ordinary(self) -> bool:
        """Whether a gross loss of accuracy is the graph's fault. On extremes, any reassociation can cause one."""
        if all(probe.given for probe in self.probes):
            return True
        return self._eager.mode.moderate and not any(probe.extreme for probe in self.probes)

    def decides_shape(self, expected: Observation, key: Key) -> bool:
        """Whether rounding can change this result's shape, as it can for a mask on computed values."""
        return any(key in rerun and rerun[key].shape != expected.values[key].shape for rerun in self._reruns())
