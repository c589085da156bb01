"""What the catalogue holds, and what a signature may look at."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fxgen import Program
from fxgen.toolkit import scopes
from fxlab.known.facts import ProgramFacts
from fxlab.oracles.mismatch import Mismatch, Symptom


@dataclass(frozen=True)
class Evidence:
    """One failure. A signature reads its typed fields, and no text but that of an exception of torch's."""

    ir: str
    program: Program
    mismatch: Mismatch
    rewritten: tuple[str, ...]  # the operators that the pass removed
    calls: tuple[Any, ...] = ()  # the (Call, role) pairs that lead to it

    @cached_property
    def facts(self) -> ProgramFacts:
        return ProgramFacts(self.program)

    def shows(self, *symptoms: Symptom) -> bool:
        return self.mismatch.symptom in symptoms

    @property
    def wrong_type(self) -> bool:
        return self.shows(Symptom.SHAPE, Symptom.DTYPE, Symptom.STALE_META)

    @property
    def wrong_result(self) -> bool:
        """A wrong value, which may surface as a wrong data-dependent shape."""
        return self.shows(Symptom.VALUE) or (self.shows(Symptom.SHAPE) and self.uses("nonzero", "masked_select"))

    @property
    def changed_sharing(self) -> bool:
        return self.shows(Symptom.SHARES, Symptom.UNSHARES)

    def shares(self, *groups: str) -> bool:
        """Whether an output has come to share memory with a tensor of one of these groups."""
        return self.shows(Symptom.SHARES) and self.mismatch.places[1][0] in groups

    @property
    def outputs(self) -> list[Any]:
        """Eager's values for the outputs that the mismatch is about."""
        return [self.facts.output_at(path) for group, path in self.mismatch.places if group in ("output", "earlier")]

    def fails_with(self, symptom: Symptom, pattern: str, within: str = "") -> bool:
        """Whether an exception matches, and passed through a file or a function called `within`."""
        raised = self.mismatch.raised
        if raised is None or not self.shows(symptom) or not re.search(pattern, f"{raised.type}: {raised.text}", re.S):
            return False
        return not within or any(within in frame for frame in raised.frames)

    def raised(self, pattern: str, within: str = "") -> bool:
        return self.fails_with(Symptom.SUBJECT_RAISES, pattern, within)

    def graph_raised(self, pattern: str = "") -> bool:
        return self.fails_with(Symptom.GRAPH_RAISES, pattern)

    def uses(self, *ops: str) -> bool:
        return any(step.op in ops for step in self.program.steps)

    @property
    def autocasts(self) -> bool:
        return any(scopes.AUTOCAST in step.scope for step in self.program.steps)

    @property
    def takes_containers(self) -> bool:
        return any(leaf.holder for leaf in self.program.input_leaves())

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
