"""The oracles by name. Importing this costs no torch."""

from collections.abc import Iterable

from fxlab.errors import UsageError

DEFAULT = ("structure", "values", "state", "aliasing", "randomness", "checks", "sizes", "health")
OPTIONAL = ("gradients", "strides", "bitwise", "idempotence", "untraced-sizes")


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def select(allow: str | Iterable[str] = (), also: str | Iterable[str] = ()) -> frozenset[str]:
    """The oracles in force."""
    allow, also = as_names(allow), as_names(also)
    for option, names, valid in (("allow", allow, DEFAULT), ("also", also, OPTIONAL)):
        for name in names:
            if name not in valid:
                raise UsageError(f"{option} doesn't take {name!r}; choose from {', '.join(valid)}")
    return frozenset({*DEFAULT, *also} - set(allow))
