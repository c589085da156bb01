"""Whether two runs gave the same numbers, up to rounding.

Most results agree within a fixed tolerance. Where they don't, each element is allowed as much as rounding could
account for: what it moves by in a float64 run, and in runs whose arithmetic is jittered by a few roundings.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from fxlab.oracles.noise import Float64, Jitter, Watch
from fxlab.oracles.observation import Key, Observation, Probe, Runnable, observe_one

TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
_JITTERED_RUNS = 32
_SAFETY = 4  # how far beyond the largest jitter a difference may lie
_CHAOTIC = 0.25  # an element that jitter moves by this share of its size could be anything


class Excess(NamedTuple):
    """The worst element that rounding doesn't account for."""

    key: Key
    element: tuple[int, ...]
    error: float
    tolerance: float


def _wide(x: torch.Tensor) -> torch.Tensor:
    x = x.dequantize() if x.is_quantized else x
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def distance(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Per element. Infinite where integers differ, or only one side is NaN or infinite."""
    if not (first.is_floating_point() or first.is_complex()):
        return torch.where(first != second, torch.inf, 0.0).double()
    first, second = _wide(first), _wide(second)
    same = (first == second) | (first.isnan() & second.isnan())
    return torch.where(same, 0.0, (first - second).abs().nan_to_num(torch.inf, torch.inf))


def _scale(x: torch.Tensor) -> torch.Tensor:
    return 1 + _wide(x).abs().nan_to_num(0, 0)


def _base_tolerance(x: torch.Tensor) -> torch.Tensor:
    return TOLERANCES.get(x.dtype.to_real(), 0) * _scale(x)


def close(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    if expected is actual or torch.equal(expected, actual):
        return True
    tolerance = TOLERANCES.get(expected.dtype.to_real())
    return tolerance is not None and torch.allclose(actual, expected, tolerance, tolerance, equal_nan=True)


class Rounding:
    """Decides whether rounding accounts for the differences in the last of some calls."""

    def __init__(self, reference: Runnable, transformed: Runnable, probes: Sequence[Probe], gradients: bool) -> None:
        self.reference, self.transformed, self.probes, self.gradients = reference, transformed, probes, gradients
        self.unstable = False  # it does, but not because they are small

    def _rerun(self, runnable: Runnable, mode: Any) -> Observation:
        try:
            return [observe_one(runnable, probe, self.gradients, mode) for probe in self.probes][-1]
        finally:
            runnable.reset()

    def _reruns(self, watch: Watch) -> Iterator[tuple[bool, Observation]]:
        """(is it the reference's, run) pairs."""
        precise = self._rerun(self.reference, Float64(watch.draws))
        if precise.error is None:
            yield True, precise
        for seed in range(_JITTERED_RUNS if watch.coarsest else 2):
            yield True, self._rerun(self.reference, Jitter(seed))
            if seed % 4 == 3 and not self.transformed.compiled:
                # A rewrite may cancel where eager doesn't. It gets no credit for computing in a coarser dtype.
                yield False, self._rerun(self.transformed, Jitter(seed, watch.coarsest))

    def excess(self, expected: Observation, actual: Observation, keys: Sequence[Key]) -> Excess | None:
        watch = Watch()
        self._rerun(self.reference, watch)
        theirs = Watch(watch.seen)
        if not (watch.hazard or self.transformed.compiled):
            self._rerun(self.transformed, theirs)
        if watch.hazard or theirs.hazard:
            self.unstable = True
            return None
        errors = {key: distance(expected.values[key], actual.values[key]) for key in keys}
        allowed = {key: _base_tolerance(expected.values[key]) for key in keys}
        base = dict(allowed)
        for is_reference, run in self._reruns(watch):
            for key in list(errors):
                centre, moved = (expected if is_reference else actual).values[key], run.values.get(key)
                if moved is None or moved.shape != centre.shape:
                    if is_reference:
                        self.unstable = True
                        return None
                    continue
                spread = distance(centre, moved)
                chaotic = spread > _CHAOTIC * _scale(centre)
                allowed[key] = allowed[key].maximum(torch.where(chaotic, torch.inf, base[key] + _SAFETY * spread))
                if (errors[key] <= allowed[key]).all():
                    self.unstable |= bool((errors.pop(key) > _CHAOTIC * _scale(centre)).any())
            if not errors:
                return None
        key = next(iter(errors))
        worst = torch.where(errors[key] > allowed[key], errors[key], -1).argmax()
        index = tuple(map(int, torch.unravel_index(worst, errors[key].shape))) if errors[key].dim() else ()
        return Excess(key, index, float(errors[key][index]), float(allowed[key][index]))

    def decides_shape(self, expected: Observation, key: Key) -> bool:
        """Whether rounding can change this result's shape, as it can for a mask on computed values."""
        watch = Watch()
        self._rerun(self.reference, watch)
        shapes = (getattr(run.values.get(key), "shape", None) for ours, run in self._reruns(watch) if ours)
        self.unstable = any(shape != expected.values[key].shape for shape in shapes)
        return self.unstable
