"""Where a check's time goes: into capture, the pass, the runs, or the testbed itself.

It also tracks when the subject is at work, since only then may a time or memory limit be held against it.
"""

import gc
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_spent: Counter[str] = Counter()
_open: list[str] = []
_since = [0.0]


def _charge() -> None:
    now = time.process_time()
    if _open:
        _spent[_open[-1]] += now - _since[0]  # type: ignore[assignment]
    _since[0] = now


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Charges the CPU time inside to `stage`, except for what an inner `timed` claims."""
    _charge()
    _open.append(stage)
    try:
        yield
    finally:
        _charge()
        _open.pop()


def collect() -> dict[str, float]:
    """The seconds charged since the last call."""
    _charge()
    spent = dict(_spent)
    _spent.clear()
    return spent  # type: ignore[return-value]


@contextmanager
def old_objects_frozen() -> Iterator[None]:
    """The garbage collector stays on but ignores what exists already, which is mostly torch itself."""
    was_frozen = gc.get_freeze_count()
    gc.freeze()
    try:
        yield
    finally:
        if not was_frozen:
            gc.unfreeze()


class Deadline:
    """The time after which a check starts no more shrinking, and reports a failure as it stands."""

    moment = float("inf")

    def has_passed(self) -> bool:
        return time.monotonic() > self.moment


deadline = Deadline()

# Each is told True when the subject starts work, and False when it stops.
listeners: list[Callable[[bool], None]] = []
_worker = [""]


@contextmanager
def _at_work(worker: str) -> Iterator[None]:
    """The outermost claim holds: a float64 rerun of the graph is the testbed's work."""
    if _worker[0]:
        yield
        return
    _worker[0], told = worker, listeners if worker == "subject" else []
    for listener in told:
        listener(True)
    try:
        yield
    finally:
        _worker[0] = ""
        for listener in told:
            listener(False)


subject_at_work = partial(_at_work, "subject")
testbed_at_work = partial(_at_work, "testbed")
