"""What a user can ask of a check, whatever the subject. Importing this costs no torch."""

import re
from dataclasses import dataclass
from typing import Any

from fxlab.contract import Contract
from fxlab.errors import UsageError
from fxlab.findings.formats import Accepted
from fxlab.irs.table import check_ir
from fxlab.search.sources import SOURCES
from fxlab.subjects.roles import check_role

SKETCHES = "sketches"  # they are turned off like a source
MAX_BUDGET = 30 * 86400.0
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: float | str, what: str = "budget") -> float:
    """Seconds from a number, or from text such as 90, 5m or 8h."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([smhd]?)\s*", str(duration).lower())
    if match is None or float(match[1]) == 0:
        raise UsageError(f"{what} must be a positive time such as 60, 5m or 8h; got {duration!r}")
    if (value := float(match[1]) * _UNITS[match[2]]) > MAX_BUDGET:
        raise UsageError(f"{what} {duration} is over the limit of 30d")
    return value


@dataclass(frozen=True)
class CheckOptions(Contract):
    ir: Any = None
    device: str = "cpu"
    around: Any = None
    seed: int = 0
    min_fired: int = 1
    real_models: bool = False  # whether they are among the first programs
    accepted: tuple[Accepted, ...] = ()  # the baseline, for all subjects
    role: str | None = None  # of the subjects that don't have one
    without: tuple[str, ...] = ()  # sources of programs that are turned off
    owed_examples: int = 0  # how many of the first examples are judged whatever the budget

    def __post_init__(self) -> None:
        if self.ir is not None and not (isinstance(self.ir, str) and ":" in self.ir):
            check_ir(self.ir)
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise UsageError(f"unknown device {self.device!r}; choose cpu, cuda or cuda:N")
        if type(self.seed) is not int:
            raise UsageError(f"seed must be an integer; got {self.seed!r}")
        if type(self.min_fired) is not int or self.min_fired < 0:
            raise UsageError(f"min_fired must be a whole number, 0 or more; got {self.min_fired!r}")
        without = [self.without] if isinstance(self.without, str) else list(self.without)
        for name in (name for name in without if name not in (*SOURCES, SKETCHES)):
            raise UsageError(f"without doesn't take {name!r}; choose from {', '.join([*SOURCES, SKETCHES])}")
        object.__setattr__(self, "without", tuple(without))
        super().__post_init__()
        check_role("pass" if self.role is None else self.role)
