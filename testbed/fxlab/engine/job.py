"""What to check. Importing this costs no torch."""

import os
import re
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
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


def source_file(reference: Any) -> Path | None:
    """The file that path/to/file.py:name names."""
    where = reference.rpartition(":")[0] if isinstance(reference, str) else ""
    return Path(where) if where.endswith(".py") else None


def _located(reference: Any, folders: Sequence[Path]) -> Any:
    file = source_file(reference)
    found = [folder / file for folder in folders if os.path.isfile(folder / file)] if file else []
    return f"{found[0]}:{reference.rpartition(':')[2]}" if found else reference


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
        if not 0 < self.timeout <= MAX_BUDGET:
            raise UsageError(f"the time limit must be positive and at most 30d; got {self.timeout}")
        select(self.allow, self.also)

    @property
    def references(self) -> list[str]:
        return [given for given in (*self.subjects, self.ir, self.around) if isinstance(given, str)]

    def require_files(self) -> None:
        for file in map(source_file, self.references):
            if file and not os.path.isfile(file):
                raise UsageError(f"there is no file {file}. Write package.module:name or path/to/file.py:name.")

    def looking_in(self, folders: Sequence[Path]) -> "Job":
        """The same job, with each relative path taken from the first folder that has such a file."""
        subjects = tuple(_located(subject, folders) for subject in self.subjects)
        return replace(self, subjects=subjects, ir=_located(self.ir, folders), around=_located(self.around, folders))
