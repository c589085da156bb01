"""The oracles by name. Importing this costs no torch."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from fxlab import exemptions
from fxlab._signatures import signature_of
from fxlab.errors import UsageError
from fxlab.plugins import registered


@dataclass(frozen=True)
class Oracle:
    """One way in which a graph must be like eager.

    `on_call` names a function that is given the `Sides` of each call, and `on_graph` one that is given the `Rewrite`
    once. Each yields a `Mismatch` for what is wrong. The first may also yield `Judged`, to vouch for some elements.
    """

    name: str
    default: bool
    on_call: str = ""
    on_graph: str = ""


ORACLES = (
    Oracle("structure", True, on_call="structure:check"),
    Oracle("values", True, on_call="values:check"),
    Oracle("accuracy", True, on_call="values:check"),
    Oracle("state", True, on_call="values:check"),
    Oracle("aliasing", True, on_call="aliasing:check"),
    Oracle("randomness", True),  # `values` compares random results only if this is in force
    Oracle("checks", True),  # the schedule has calls that break a check only if this is in force
    Oracle("sizes", True, on_graph="guards:check"),
    Oracle("health", True, on_graph="health:check"),
    Oracle("next-stage", True),  # `subjects/next_stage.py` runs it, on a sample of results
    Oracle("globals", True, on_call="global_state:check"),
    Oracle("reuse", True),  # the search has some programs judged only for this
    Oracle("gradients", False, on_call="values:check"),
    Oracle("strides", False, on_call="exactness:check_strides"),
    Oracle("bitwise", False, on_call="exactness:check_bits"),
    Oracle("idempotence", False, on_graph="idempotence:check"),
    Oracle("untraced-sizes", False),  # it adds calls to the schedule
)
DEFAULT = tuple(oracle.name for oracle in ORACLES if oracle.default)
OPTIONAL = (*(oracle.name for oracle in ORACLES if not oracle.default), *registered("oracles"))


@cache
def _functions(names: frozenset[str], when: str, arguments: int) -> list[Callable[[Any], Iterable[Any]]]:
    """Another package's oracle shows when it is to run by how many `arguments` it takes."""
    own = dict.fromkeys(getattr(oracle, when) for oracle in ORACLES if oracle.name in names)
    found = [resolve_name(f"fxlab.oracles.{reference}") for reference in own if reference]
    for name in sorted(names & registered("oracles").keys()):
        if (count := len(signature_of(test := registered("oracles")[name].load()).parameters)) not in (1, 2):
            raise UsageError(f"the oracle {name} must take (actual, expected) or (gm)")
        found += [partial(resolve_name(f"fxlab.oracles.registered:{when}"), name, test)] * (count == arguments)
    return found


def graph_tests(names: Collection[str]) -> dict[str, Callable[[Any], Any]]:
    """Other packages' tests of a graph alone."""
    return {check.args[0]: check.args[1] for check in graph_checks(names) if isinstance(check, partial)}


def call_checks(names: Collection[str]) -> list[Callable[[Any], Iterable[Any]]]:
    return _functions(frozenset(names), "on_call", 2)


def graph_checks(names: Collection[str]) -> list[Callable[[Any], Iterable[Any]]]:
    return _functions(frozenset(names), "on_graph", 1)


def as_names(names: Any, option: str) -> tuple[str, ...]:
    """The value of `allow` or `also`, checked."""
    # Some IRs turn these two the other way.
    valid = (*DEFAULT, "gradients") if option == "allow" else (*OPTIONAL, "aliasing", *exemptions.NAMES)
    if not isinstance(names, Iterable):
        raise UsageError(f"{option} takes an oracle's name or a list of them; got {names!r}. Leave it out for none")
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        if name not in valid:
            raise UsageError(f"{option} doesn't take {name!r}; choose from {', '.join(valid)}")
    return names


def select(allow: str | Iterable[str] = (), also: str | Iterable[str] = ()) -> frozenset[str]:
    """The oracles in force, with the names of the exemptions that are turned off."""
    waived = set(as_names(allow, "allow"))
    # Whoever doesn't mind wrong values doesn't mind inaccurate ones.
    waived |= {"accuracy"} if "values" in waived else set()
    return frozenset({*DEFAULT, *as_names(also, "also")} - waived)
