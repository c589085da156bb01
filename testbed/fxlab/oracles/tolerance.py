"""The slack of a pass that is lossy by design. Importing this costs no torch."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fxlab.errors import UsageError


class Tolerance(NamedTuple):
    """How far an element may differ, on top of what rounding accounts for."""

    rtol: float = 0.0  # as a share of eager's value
    atol: float = 0.0
    steps: float = 0.0  # in steps of the coarsest quantization in the program

    def __str__(self) -> str:
        return ",".join(f"{name}={value!r}" for name, value in self._asdict().items())


def _amounts(given: Any) -> Mapping[str, Any]:
    if isinstance(given, Tolerance):
        return given._asdict()
    if isinstance(given, str) and "=" in given:
        return {name.strip(): amount for name, _, amount in (part.partition("=") for part in given.split(","))}
    return given if isinstance(given, Mapping) else {"rtol": given, "atol": given}


def as_tolerance(given: Any) -> Tolerance | None:
    """From a number, a dict such as {"steps": 1}, or text such as "rtol=1e-2,atol=1e-3"."""
    if given is None:
        return None
    try:
        tolerance = Tolerance(**{name: float(amount) for name, amount in _amounts(given).items()})
        if all(0 <= amount < math.inf for amount in tolerance):
            return tolerance
    except (TypeError, ValueError):
        pass
    raise UsageError(
        f"tolerance takes a number, or amounts named rtol, atol and steps, each finite and 0 or more; got {given!r}"
    )
