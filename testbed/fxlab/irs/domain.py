"""The programs that a pass answers for. Importing this costs no torch."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from fxlab.errors import UsageError


@dataclass(frozen=True)
class Domain:
    """None leaves the choice to the next in line: a check, then its subject, then the host."""

    finite: bool | None = None  # no NaN or infinity among the inputs
    contiguous: bool | None = None  # no odd layouts among the inputs
    static: bool | None = None  # no size is symbolic or depends on data
    dtypes: tuple[str, ...] | None = None

    def over(self, default: "Domain") -> "Domain":
        return replace(default, **{name: value for name, value in asdict(self).items() if value is not None})


def as_domain(finite: Any, contiguous: Any, static: Any, dtypes: Any) -> Domain:
    """From what a user gave. A dtype is a `torch.dtype` or its name."""
    for name, value in {"finite": finite, "contiguous": contiguous, "static": static}.items():
        if value is not None and not isinstance(value, bool):
            raise UsageError(f"{name} takes True, False or None; got {value!r}")
    if dtypes is not None:
        listed = dtypes.split(",") if isinstance(dtypes, str) else dtypes if isinstance(dtypes, Iterable) else [dtypes]
        dtypes = tuple(str(dtype).strip().removeprefix("torch.") for dtype in listed)
    return Domain(finite, contiguous, static, dtypes)
