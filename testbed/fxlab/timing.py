"""Where a check's time goes: into capture, the pass, the runs, or the testbed itself."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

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
