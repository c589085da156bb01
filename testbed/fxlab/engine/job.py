"""What to check. Importing this costs no torch."""

import re
import sys
import uuid
from dataclasses import dataclass, field
from typing import Any

from fxlab.errors import UsageError
from fxlab.oracles.names import select
from fxlab.subjects.names import check_ir, check_reference

MAX_BUDGET = 30 * 86400.0
MAX_JOBS = 256
DEFAULT_TIMEOUT = 60.0
DEFAULT_MEMORY = 4096
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: float | str, what: str = "budget") -> float:
    """Seconds from a number, or from text such as 90, 5m or 8h."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([smhd]?)\s*", str(duration).lower())
    if match is None or float(match[1]) == 0:
        raise UsageError(f"{what} must be a positive time such as 60, 5m or 8h; got {duration!r}")
    if (value := float(match[1]) * _UNITS[match[2]]) > MAX_BUDGET:
        raise UsageError(f"{what} {duration} is over the limit of 30d")
    return value


def isolation_for(device: str, scheduler: str | None = None) -> str:
    # Neither CUDA nor a Dask worker's threads survive a fork, and macOS's libraries don't either.
    return "fork" if device == "cpu" and not scheduler and sys.platform == "linux" else "spawn"


@dataclass(frozen=True)
class Job:
    """With subjects and `around` given by name, a job can be sent to another process or machine."""

    subjects: tuple[Any, ...]
    ir: Any = None
    device: str = "cpu"
    allow: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    around: Any = None
    programs: Any = None
    seed: int = 0
    real_models: bool = False
    isolation: str = "none"  # or "fork", "spawn": how the process that runs each program is started
    timeout: float = DEFAULT_TIMEOUT  # seconds a program
    memory: int = DEFAULT_MEMORY  # MB that a program may add to its process
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells jobs apart in a worker's caches

    def __post_init__(self) -> None:
        for subject in self.subjects:
            if isinstance(subject, str):
                check_reference(subject)
        if self.ir is not None and not (isinstance(self.ir, str) and ":" in self.ir):
            check_ir(self.ir)
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise UsageError(f"unknown device {self.device!r}; choose cpu, cuda or cuda:N")
        if type(self.seed) is not int:
            raise UsageError(f"seed must be an integer; got {self.seed!r}")
        if not 64 <= self.memory <= 2**22:
            raise UsageError(f"the memory limit must be from 64 to {2**22} MB; got {self.memory}")
        select(self.allow, self.also)
