"""How a benchmark is described: a comparison sets contenders on one workload, at several points."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from fxlab.bench.results import Label, Role

# small: one tiny size, once, for correctness. medium: all but the largest size. full: everything.
Scale = Literal["small", "medium", "full"]
FewerModels = tuple[tuple[Scale, tuple[str, ...]], ...]  # for each scale at which all would take too long

REAL_MODELS = ("transformer-encoder", "gpt2", "resnet")


@dataclass(frozen=True)
class TimedRound:
    """One round, ready to go. Only `run` is timed. `check` gets its result, and may return a note for the report."""

    run: Callable[[], Any]
    check: Callable[[Any], str | None]
    # Calls the function that it is given at the one moment when `run` can be called, such as while a host compiles.
    staged: Callable[[Callable[[], None]], None] = operator.call


Prepare = Callable[[], TimedRound]


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    set_up: Callable[[Any], Prepare]  # gets the workload once; what it returns is called before every round


@dataclass(frozen=True)
class Point:
    """What a workload is built from."""

    at: int | str  # a size, or the name of a real model
    device: str = "cpu"
    tiny: bool = False  # real models get one layer


@dataclass(frozen=True)
class Contest:
    name: str
    title: str
    workload: Callable[[Point], Any]
    contenders: tuple[Contender, ...]
    sizes: tuple[int, ...] = (100, 1_000, 10_000)
    unit: str = "nodes"
    models: tuple[str, ...] = ()
    fewer_models: FewerModels = ()
    target: Callable[[int | str], float | None] = lambda at: None
    memory: bool = True
    seconds: float = 0.5  # spent on each case's timed rounds

    def cases(self, scale: Scale, device: str) -> Iterator[list["Benchmark"]]:
        """The cases that stand side by side, point by point."""
        medium = self.sizes[:-1] if len(self.sizes) > 2 else self.sizes
        sizes = {"small": [min(size // 5, 20) for size in self.sizes[:1]], "medium": medium, "full": self.sizes}[scale]
        points: list[int | str] = [*sizes, *dict(self.fewer_models).get(scale, self.models)]
        for at in points:
            yield [Benchmark(self, contender, Point(at, device, scale == "small")) for contender in self.contenders]


@dataclass(frozen=True)
class Benchmark:
    comparison: Contest
    contender: Contender
    point: Point

    @property
    def label(self) -> Label:
        comparison, contender, point = self.comparison, self.contender, self.point
        target = comparison.target(point.at) if contender.role == "subject" and not point.tiny else None
        where = (point.at, comparison.unit, point.device)
        return Label(comparison.name, contender.name, *where, contender.role, comparison.title, target)

    def set_up(self) -> Prepare:
        return self.contender.set_up(built(self.comparison.workload, self.point))


@lru_cache(maxsize=12)
def built(workload: Callable[[Point], Any], point: Point) -> Any:
    """Capture is slow, so neighbouring cases share a workload. None of them may change it."""
    return workload(point)
