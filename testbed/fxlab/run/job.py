"""What the command line was asked to check, and under what limits. Importing this costs no torch."""

import os
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fxlab.errors import UsageError, did_you_mean
from fxlab.search.options import MAX_BUDGET, CheckOptions
from fxlab.subjects.references import check_subject

if TYPE_CHECKING:
    from fxlab.subjects.discovery import Package

MAX_JOBS = 256
DEFAULT_TIMEOUT = 60.0
DEFAULT_MEMORY = 4096


def isolation_for(device: str) -> str:
    # CUDA doesn't survive a fork, and macOS's libraries don't either.
    return "fork" if device == "cpu" and sys.platform == "linux" else "spawn"


def source_file(reference: Any) -> Path | None:
    """The file that path/to/file.py:name names."""
    where = reference.rpartition(":")[0] or reference if isinstance(reference, str) else ""
    return Path(where) if where.endswith(".py") else None


def _located(reference: Any, folders: Sequence[Path]) -> Any:
    file = source_file(reference)
    found = [folder / file for folder in folders if os.path.isfile(folder / file)] if file else []
    return f"{found[0]}{''.join(reference.rpartition(':')[1:]) * (':' in reference)}" if found else reference


@dataclass(frozen=True)
class Job:
    """Everything in it is given by name, so it can be sent to another process or machine."""

    subjects: tuple[str, ...]
    options: CheckOptions
    isolation: str = "fork"  # or "spawn": how the process that runs each program is started. "" for none
    timeout: float = DEFAULT_TIMEOUT  # seconds that the subject may spend on a program
    memory: int = DEFAULT_MEMORY  # MB that it may add to its process
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells jobs apart in a worker's caches
    # The process that first makes its plans fills these in, so that all others check the same subjects.
    packages: dict[int, "Package"] = field(default_factory=dict)  # by their place among the subjects
    identities: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for subject in self.subjects:
            if not self.packages:  # a worker may not have the package in its own folder
                check_subject(subject)
        for reference in self.options.after or ():
            if ":" not in reference:
                raise UsageError(f"--after takes package.module:name or path/to/file.py:name; got {reference!r}")
        if not 64 <= self.memory <= 2**22:
            raise UsageError(f"the memory limit must be from 64 to {2**22} MB; got {self.memory}")
        if not 0 < self.timeout <= MAX_BUDGET:
            raise UsageError(f"the time limit must be positive and at most 30d; got {self.timeout}")

    @property
    def references(self) -> list[str]:
        named = (*self.subjects, self.options.ir, self.options.around, *(self.options.after or ()))
        return [given for given in named if isinstance(given, str)]

    def require_files(self) -> None:
        for file in map(source_file, self.references):
            if file and not os.path.isfile(file):
                raise UsageError(f"there is no file {file}.{did_you_mean(file)} Write MODULE:NAME or FILE.py:NAME.")

    def looking_in(self, folders: Sequence[Path]) -> "Job":
        """The same job, with each relative path taken from the first folder that has such a file."""
        ir, around = (_located(given, folders) for given in (self.options.ir, self.options.around))
        subjects = tuple(_located(subject, folders) for subject in self.subjects)
        after = self.options.after and tuple(_located(given, folders) for given in self.options.after)
        return replace(self, subjects=subjects, options=replace(self.options, ir=ir, around=around, after=after))
