"""Time and peak memory of one trial, and the conditions they are taken under."""

import gc
import os
import platform
import shlex
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import psutil
import torch

from fxlab._version import VERSION
from fxlab.bench.cases import Benchmark, Prepare, TimedRound
from fxlab.timing import old_objects_frozen

T = TypeVar("T")

_FEWEST_ROUNDS, _FEWEST_QUICK_ROUNDS, _MOST_ROUNDS = 3, 5, 40
_SLOW_ROUND = 2.5  # seconds. Tracing memory takes five times as long, so a rival this slow is spared it.


@contextmanager
def steady() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with old_objects_frozen():
            yield
    finally:
        torch.set_num_threads(threads)


def _synchronize(device: str) -> None:
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)


def ready(prepare: Prepare, device: str) -> TimedRound:
    """A fresh trial, with no garbage or queued kernel left over to be charged to it."""
    trial = prepare()
    gc.collect()
    _synchronize(device)
    return trial


def finish(trial: TimedRound, device: str) -> Any:
    result = trial.run()
    _synchronize(device)
    return result


def _staged(measure: Callable[[TimedRound, str], T], trial: TimedRound, device: str) -> T:
    figures: list[T] = []
    trial.staged(lambda: figures.append(measure(trial, device)))
    return figures[0]


def _seconds(trial: TimedRound, device: str) -> float:
    start = time.perf_counter()
    _result = finish(trial, device)  # kept, so that freeing it isn't timed
    return time.perf_counter() - start


@contextmanager
def _tensor_peak(device: str, peaks: list[int]) -> Iterator[None]:
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield
        peaks.append(torch.cuda.max_memory_allocated(device) - before)
        return
    # The profiler hears from the allocator itself. A dispatch mode would miss the folders, which switch modes off.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs every start and stop
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        yield
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    peaks.append(max(accumulate((event.nbytes() for event in events), initial=0)))


def _peak_bytes(trial: TimedRound, device: str) -> int:
    """The peak of Python's heap plus the peak of tensor memory, each above its level at the start."""
    peaks: list[int] = []
    was_tracing = tracemalloc.is_tracing()
    with _tensor_peak(device, peaks):
        tracemalloc.start()
        try:
            tracemalloc.reset_peak()
            before, _ = tracemalloc.get_traced_memory()
            finish(trial, device)
            peaks.append(tracemalloc.get_traced_memory()[1] - before)
        finally:
            if not was_tracing:
                tracemalloc.stop()
    return sum(peaks)


seconds, peak_bytes = partial(_staged, _seconds), partial(_staged, _peak_bytes)


@dataclass(frozen=True)
class Rehearsal:
    """A case that has run once and been found right."""

    rounds: int
    peak_bytes: int | None
    note: str


def rehearse(case: Benchmark, prepare: Prepare) -> Rehearsal:
    """The untimed runs: one that warms up and is checked against eager, and one for memory."""
    device, start = case.point.device, time.perf_counter()
    trial = ready(prepare, device)
    result = _staged(finish, trial, device)
    elapsed = time.perf_counter() - start
    note = trial.check(result) or ""
    fewest = _FEWEST_QUICK_ROUNDS if elapsed < case.comparison.seconds else _FEWEST_ROUNDS
    rounds = 1 if case.point.tiny else min(max(round(case.comparison.seconds / elapsed), fewest), _MOST_ROUNDS)
    if not case.comparison.memory or (case.point.tiny and isinstance(case.point.at, str)):
        return Rehearsal(rounds, None, note)
    if elapsed > _SLOW_ROUND and case.contender.role != "subject":
        return Rehearsal(rounds, None, "; ".join(filter(None, [note, "too slow to trace memory"])))
    return Rehearsal(rounds, peak_bytes(ready(prepare, device), device), note)


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def environment(program: str) -> dict[str, str]:
    memory = psutil.virtual_memory().total / 2**30
    return {
        "command": shlex.join([program, *sys.argv[1:]]),
        "fxlab": VERSION,
        "torch": str(torch.__version__),
        "Python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}, {memory:.0f} GiB",
        "CPU": f"{_processor()}, {os.cpu_count()} cores, one thread used",
        "GPU": torch.cuda.get_device_name() if torch.cuda.is_available() else "none",
    }
