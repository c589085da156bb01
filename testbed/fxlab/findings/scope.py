"""What a check covered, and what it left out. Importing this costs no torch."""

from dataclasses import dataclass, field


def _union(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


@dataclass
class Scope:
    """Only a firing that counts towards a green covers anything. Sketches cover nothing."""

    ir: str = ""
    dtypes: list[str] = field(default_factory=list)
    symbolic: bool = False
    writes: bool = False
    gradients: bool = False
    waived: list[str] = field(default_factory=list)  # default oracles, and the parts of the contract that add slack
    never_tried: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)  # how each of the user's was judged, and what its import changed

    def merged(self, other: "Scope") -> "Scope":
        return Scope(
            other.ir or self.ir, _union(self.dtypes, other.dtypes), self.symbolic or other.symbolic,
            self.writes or other.writes, self.gradients or other.gradients, _union(self.waived, other.waived),
            [thing for thing in self.never_tried if thing in other.never_tried], _union(self.examples, other.examples),
        )  # fmt: skip

    def lines(self) -> list[str]:
        features = {"symbolic sizes": self.symbolic, "writes": self.writes, "gradients": self.gradients}
        covered = [*self.dtypes, *(name for name, is_covered in features.items() if is_covered)]
        parts = {f"covered on {self.ir}": covered, "waived": self.waived, "never tried": self.never_tried}
        return [f"{title}: {', '.join(things)}" for title, things in parts.items() if things]

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *self.examples])
