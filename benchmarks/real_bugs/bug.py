"""What is recorded of each bug, besides its witness."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.real_bugs.calls import Calls

WRONG = ("values", "structure", "sizes", "state", "randomness", "accuracy")
RAISES = ("exception", "error")


@dataclass(frozen=True)
class Bug:
    trigger: Callable[[Calls], bool]  # whether a program has what the bug needs. The witness's file is named after it
    project: str
    operators: tuple[str, ...]  # a program that calls them all has reached the pattern
    kinds: tuple[str, ...] = WRONG  # of the findings that it can cause
    raises: str = ""  # for a bug that shows as an exception, a regular expression for its text
    ir: str | None = None  # for a plain function, which says nothing of its host
    family: str = ""  # for one of the patterns that Inductor always runs, the built-in subject that holds it
    by_values: bool = False  # the inputs' values decide, so the trigger holds for the witness's right program too

    @property
    def name(self):
        return self.trigger.__name__

    @property
    def package(self):
        return self.trigger.__module__.rpartition(".")[0]

    @property
    def held_out(self):
        return self.package.endswith("held_out")

    def witness(self):
        """The script, as a module. Raises ImportError if its package is missing."""
        return importlib.import_module(f"{self.package}.{self.name}")

    def explains(self, kind, message, calls):
        """Whether a finding, whose shrunk program makes these calls, is this bug and not another in the same pass."""
        return kind in self.kinds and bool(re.search(self.raises, message)) and bool(self.trigger(calls))
