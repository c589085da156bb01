"""What a pass takes and answers for. Keywords, flags and stored options derive from this. It imports no torch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, NamedTuple

from fxlab.errors import UsageError
from fxlab.irs.table import check_ir
from fxlab.naming import as_passes
from fxlab.oracles.table import as_names
from fxlab.oracles.tolerance import Tolerance, as_tolerance


class Flag(NamedTuple):
    """An option as the command takes it, and as a report stores it."""

    type: Any
    help: str
    metavar: str | None = None


def _listed(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _irs(given: Any, name: str) -> tuple[Any, ...]:
    return tuple(map(check_ir, _listed(given)))


def _switch(given: Any, name: str) -> bool:
    if not isinstance(given, bool):
        raise UsageError(f"{name} takes True, False or None; got {given!r}")
    return given


def _exceptions(given: Any, name: str) -> tuple[type[Exception], ...]:
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in _listed(given)):
        raise UsageError(f"{name} takes exception types; got {given!r}")
    return _listed(given)


def _function(given: Any, name: str) -> Any:
    if not callable(given):
        raise UsageError(f"{name} takes a function of the GraphModule; got {given!r}")
    return given


def _dtypes(given: Any, name: str) -> tuple[str, ...]:
    names = (part for dtype in _listed(given) for part in str(dtype).split(","))
    return tuple(part.strip().removeprefix("torch.") for part in names)


def _option(parse: Callable[[Any, str], Any] | None = None, flag: Flag | None = None, adds: bool = False) -> Any:
    """If it `adds`, what one contract says comes on top of the next one's, and not in its place."""
    return field(default=() if adds else None, metadata={"parse": parse, "flag": flag, "adds": adds})


def _of_inputs(what: str) -> Any:
    return _option(_switch, Flag(bool, f"Whether {what}. [default: the host's]"))


@dataclass(frozen=True, kw_only=True)
class Contract:
    """None leaves an option to the next in line: a check, then its subject, then the host.

    Attributes:
        irs: the IRs that the pass takes. They share the time, unless the check names one.
        functional: it takes only programs that write to nothing, and is given no others.
        precondition: given the GraphModule, whether it is inside the contract. A failure outside is no defect.
        refusals: exception types with which it declines a graph.
        allow: default oracles to waive, such as "checks" for a pass that may drop asserts.
        also: optional oracles to add, and exemptions to turn off.
        finite, contiguous, static, dtypes: its domain: inputs with no NaN or infinity, with no odd layout, of fixed
            sizes, and of these dtypes.
        after: passes that must run first. They are never blamed.
        tolerance: for a lossy pass: a number, or a dict of "rtol", "atol" and "steps" of quantization.
        programs: a strategy from `fxgen.programs()`, to narrow or extend what is generated.
    """

    irs: tuple[Any, ...] = _option(_irs, adds=True)
    functional: bool | None = _option(_switch)
    precondition: Callable[[Any], bool] | None = _option(_function)
    refusals: tuple[type[Exception], ...] = _option(_exceptions, adds=True)
    allow: tuple[str, ...] = _option(as_names, Flag(list[str], "Waive a default oracle.", "NAME"), adds=True)
    also: tuple[str, ...] = _option(
        as_names, Flag(list[str], "Add an optional oracle, or turn off an exemption.", "NAME"), adds=True
    )
    finite: bool | None = _of_inputs("inputs are free of NaN and infinity")
    contiguous: bool | None = _of_inputs("inputs are free of odd layouts")
    static: bool | None = _of_inputs("all sizes are fixed")
    dtypes: tuple[str, ...] | None = _option(
        _dtypes, Flag(list[str], "The dtypes of inputs: float32,int64. [default: the host's]", "NAMES")
    )
    after: tuple[Any, ...] | None = _option(
        lambda given, _: as_passes(given), Flag(list[str], "Run this pass first, and never blame it.", "FILE:NAME")
    )
    tolerance: Tolerance | None = _option(
        lambda given, _: as_tolerance(given),
        Flag(str, "For a lossy pass: 1e-2, or rtol=1e-2,atol=1e-3,steps=1.", "AMOUNTS"),
    )
    programs: Any = _option()

    def __post_init__(self) -> None:
        for option in OPTIONS:
            given, parse = getattr(self, option.name), option.metadata["parse"]
            if parse and (given is not None or option.metadata["adds"]):
                object.__setattr__(self, option.name, parse(given, option.name))

    def over(self, default: "Contract") -> "Contract":
        merged = {}
        for option in OPTIONS:
            own, other = getattr(self, option.name), getattr(default, option.name)
            if option.metadata["adds"]:
                own = (*own, *(each for each in other if each not in own))  # an IR that is named twice is drawn twice
            merged[option.name] = other if own is None else own
        return Contract(**merged)


OPTIONS = fields(Contract)
FLAGS: dict[str, Flag] = {option.name: option.metadata["flag"] for option in OPTIONS if option.metadata["flag"]}


def checked(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Keywords that a user gave for a contract."""
    names = [option.name for option in OPTIONS]
    for name in sorted(given.keys() - names):
        near = "".join(f" Did you mean {other}?" for other in get_close_matches(name, names, 1))
        raise UsageError(f"there is no option {name}.{near}")
    return given
