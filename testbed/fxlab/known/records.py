"""What the catalogue holds, and what a signature may look at."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fxgen import Program
from fxlab.known.facts import Facts
from fxlab.oracles.mismatch import Mismatch

# What a mismatch's message says. Its kind tells less: at other sizes, every one of these is "sizes".
_SYMPTOMS = {
    "value": r"but eager's is",
    "type": r"but eager's has|^meta\[\"val\"\]",
    "container": r"the graph returns .* but eager returns",
    "sharing": r"shares memory with",
    "raises": r"eager runs, but the graph raises",
    "accepts": r"the graph returns, but eager raises",
}


@dataclass(frozen=True)
class Evidence:
    """One failure, before shrinking."""

    subject: str
    ir: str
    program: Program
    mismatch: Mismatch
    rewritten: tuple[str, ...]  # the operators that the pass removed
    calls: tuple[Any, ...] = ()  # the (Call, role) pairs that lead to it

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.program)

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.mismatch.message) is not None

    def shows(self, *symptoms: str) -> bool:
        return any(self.says(_SYMPTOMS[symptom]) for symptom in symptoms)

    @property
    def wrong_result(self) -> bool:
        """A wrong value, which may surface as a wrong data-dependent shape."""
        return self.shows("value") or (self.shows("type") and self.uses("nonzero", "masked_select"))

    def raised(self, pattern: str, within: str = "") -> bool:
        """Whether the subject itself raised, with a traceback that names `within`."""
        return self.mismatch.kind == "exception" and self.says(pattern) and within in self.mismatch.traceback

    def uses(self, *ops: str) -> bool:
        return any(step.op in ops for step in self.program.steps)

    def removed(self, *ops: str) -> bool:
        return any(op in ops for op in self.rewritten)


@dataclass(frozen=True)
class Known:
    name: str  # its reproducer is reproducers/<name>.py
    subjects: tuple[str, ...]
    # Narrow enough that another defect in the same pass doesn't match. None where no check can meet the defect.
    signature: Callable[[Evidence], Any] | None = None
    in_contract: bool = True

    @property
    def path(self) -> Path:
        return Path(__file__).parent / "reproducers" / f"{self.name}.py"

    @property
    def cause(self) -> str:
        """The reproducer's docstring."""
        return " ".join(str(ast.get_docstring(ast.parse(self.path.read_text()))).split())
