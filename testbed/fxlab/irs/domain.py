"""The programs that a pass answers for. Importing this costs no torch."""

from dataclasses import asdict, dataclass, replace


@dataclass(frozen=True)
class Domain:
    """None leaves the choice to the next in line: a check, then its subject, then the host."""

    finite: bool | None = None  # no NaN or infinity among the inputs
    contiguous: bool | None = None  # no odd layouts among the inputs
    static: bool | None = None  # no size is symbolic or depends on data
    dtypes: tuple[str, ...] | None = None

    def over(self, default: "Domain") -> "Domain":
        return replace(default, **{name: value for name, value in asdict(self).items() if value is not None})
