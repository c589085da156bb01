"""What the catalogue holds, and what a signature may look at."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fxgen import Program
from fxlab.oracles.mismatch import Mismatch


@dataclass(frozen=True)
class Evidence:
    """One failure, before shrinking."""

    subject: str
    ir: str
    program: Program
    mismatch: Mismatch
    rewritten: tuple[str, ...]  # the operators that the pass removed


@dataclass(frozen=True)
class Known:
    name: str  # its reproducer is reproducers/<name>.py
    subjects: tuple[str, ...]
    cause: str
    in_contract: bool
    signature: Callable[[Evidence], bool]  # narrow enough that another defect in the same pass doesn't match

    @property
    def path(self) -> Path:
        return Path(__file__).parent / "reproducers" / f"{self.name}.py"
