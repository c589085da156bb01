"""Ratios, growth exponents, and which changes between two runs exceed the noise."""

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from fxlab.bench.results import BenchmarkRun, Measurement

_LINEAR_LIMIT = math.log10(12)  # ten times the size may cost twelve times as much
_DRIFT_BETWEEN_SIZES = 1.4  # sizes are timed one after another, and a shared machine's speed changes meanwhile
_NOISE_FLOOR = 0.10
_FEWEST_ROUNDS = 3
_FEWEST_CONTROLS = 5

Key = TypeVar("Key", bound=Hashable)


def grouped(rows: Iterable[Measurement], key: Callable[[Measurement], Key]) -> dict[Key, list[Measurement]]:
    groups: dict[Key, list[Measurement]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


@dataclass(frozen=True)
class Ratio:
    """How many times as fast `subject` is as `other`. The bounds set opposite quartiles against each other."""

    subject: Measurement
    other: Measurement
    value: float
    low: float
    high: float
    target: float | None

    @property
    def verdict(self) -> Literal["", "met", "missed", "within noise"]:
        if self.target is None or min(self.subject.timing.rounds, self.other.timing.rounds) < _FEWEST_ROUNDS:
            return ""
        if self.low >= self.target:
            return "met"
        return "missed" if self.high < self.target else "within noise"


def _quotient(above: float, below: float) -> float:
    return max(above, 0) / below if below > 0 else math.inf


def ratios(rows: Iterable[Measurement]) -> list[Ratio]:
    """Each subject against the others of its group. In a group with no subject, the fastest stands in."""
    found = []
    for group in grouped(rows, lambda row: row.label.group).values():
        idle = next((row.timing.median for row in group if row.label.role == "control"), 0.0)
        entrants = sorted((row for row in group if row.label.role != "control"), key=lambda row: row.timing.median)
        fastest_rival = next((row for row in entrants if row.label.role == "rival"), None)
        subjects = [row for row in entrants if row.label.role == "subject"] or entrants[:1]
        for subject in subjects:
            for other in (row for row in entrants if row not in subjects):
                ours, theirs = subject.timing, other.timing
                pairs = [(theirs.median, ours.median), (theirs.q1, ours.q3), (theirs.q3, ours.q1)]
                value, low, high = (_quotient(above - idle, below - idle) for above, below in pairs)
                target = subject.label.target if other is fastest_rival else None
                found.append(Ratio(subject, other, value, low, high, target))
    return found


def exponent(points: Iterable[tuple[float, float | None]]) -> float | None:
    """The `k` of the best fit of `cost = c * size ** k`: 1 is linear, 2 quadratic. None without two sizes."""
    logs = [(math.log(size), math.log(cost)) for size, cost in points if size > 0 and cost]
    if len({size for size, _ in logs}) < 2:
        return None
    return statistics.linear_regression([size for size, _ in logs], [cost for _, cost in logs]).slope


@dataclass(frozen=True)
class Growth:
    """One contender along one axis."""

    rows: Sequence[Measurement]  # smallest first
    time: float | None
    last_step: float | None  # between the two largest sizes, where fixed costs hide the least
    memory: float | None

    @property
    def superlinear(self) -> bool:
        """Whether the last step is too steep even between its most favourable quartiles, and after drift."""
        if self.last_step is None or min(row.timing.rounds for row in self.rows[-2:]) < _FEWEST_ROUNDS:
            return False
        smaller, larger = self.rows[-2:]
        allowed = smaller.timing.q3 * (size(larger) / size(smaller)) ** _LINEAR_LIMIT
        return larger.timing.q1 > allowed * _DRIFT_BETWEEN_SIZES


def size(row: Measurement) -> int:
    """A row's place on its axis, or 0 for a named model."""
    return row.label.point if isinstance(row.label.point, int) else 0


def growths(rows: Iterable[Measurement]) -> list[Growth]:
    found = []
    sized = sorted(filter(size, rows), key=size)
    for series in grouped(sized, lambda row: (row.label.comparison, row.label.device, row.label.contender)).values():
        times = [(size(row), row.timing.median) for row in series]
        memory = exponent((size(row), row.peak_bytes) for row in series)
        if len(series) > 1:
            found.append(Growth(series, exponent(times), exponent(times[-2:]), memory))
    return found


@dataclass(frozen=True)
class TimeChange:
    before: Measurement
    after: Measurement
    noise: float  # as a share of the time

    @property
    def factor(self) -> float:
        return self.after.timing.median / self.before.timing.median

    @property
    def verdict(self) -> Literal["slower", "faster", "within noise", "too few rounds"]:
        if min(self.before.timing.rounds, self.after.timing.rounds) < _FEWEST_ROUNDS:
            return "too few rounds"
        if max(self.factor, 1 / self.factor) <= 1 + self.noise:
            return "within noise"
        return "slower" if self.factor > 1 else "faster"


@dataclass(frozen=True)
class RunDifference:
    changes: list[TimeChange]
    added: list[str]
    removed: list[str]
    drift: float | None  # the typical factor among rows whose code didn't change


def difference(baseline: BenchmarkRun, run: BenchmarkRun) -> RunDifference:
    old, new = ({row.label.name: row for row in each.measurements if row.timing.median} for each in (baseline, run))
    pairs = [(old[name], row) for name, row in new.items() if name in old]
    # Two runs differ by more than the rounds of one. On the same torch, PyTorch's own rows measure by how much.
    shifts = [
        math.log(after.timing.median / before.timing.median)
        for before, after in pairs
        if after.label.role in ("rival", "control")
        and baseline.environment.get("torch") == run.environment.get("torch")
    ]
    drift, floor = None, _NOISE_FLOOR
    if len(shifts) >= _FEWEST_CONTROLS:
        centre = statistics.median(shifts)
        deviation = 1.4826 * statistics.median(abs(shift - centre) for shift in shifts)  # a robust standard deviation
        drift, floor = math.exp(centre), max(floor, math.expm1(3 * deviation))
    changes = [TimeChange(before, after, max(floor, _spread(before) + _spread(after))) for before, after in pairs]
    return RunDifference(changes, [name for name in new if name not in old], [n for n in old if n not in new], drift)


def _spread(row: Measurement) -> float:
    return (row.timing.q3 - row.timing.q1) / row.timing.median
