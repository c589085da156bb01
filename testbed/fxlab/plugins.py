"""Hosts, IRs, subjects and oracles, found by entry point. Listing their names imports neither them nor torch."""

import warnings
from collections.abc import Collection
from functools import cache
from importlib.metadata import Distribution, EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fxlab.errors import Notice, first_line


@cache
def built_in(kind: str) -> dict[str, EntryPoint]:
    """Their list is inside the package, so that a checkout needs no installing."""
    listed = Distribution.at(Path(__file__).with_name("hosts")).entry_points.select(group=f"fxlab.{kind}")
    return {entry.name: entry for entry in listed if find_spec(entry.module)}


@cache
def registered(kind: str) -> dict[str, EntryPoint]:
    return built_in(kind) | {entry.name: entry for entry in entry_points(group=f"fxlab.{kind}")}


@cache
def hosts() -> list[Any]:
    """Those of other packages come first. One that is broken doesn't stop the checks of other hosts' passes."""
    loaded = []
    for name, entry in sorted(registered("hosts").items(), key=lambda item: item[1].module.startswith("fxlab.")):
        try:
            loaded.append(entry.load()())
        except Exception as error:
            warnings.warn(f"can't load the host {name} from {entry.value} ({first_line(error)})", Notice, stacklevel=2)
    return loaded


@cache
def _with_dialects() -> list[Any]:
    """The backends of one framework inherit its dialect, so one of them answers for all."""
    return list({type(host).operator: host for host in hosts()}.values())


def dialect_of(target: Any) -> Any:
    """The host whose operator this is, if it stands for one of torch's."""
    return next((host for host in _with_dialects() if host.operator(target) is not None), None)


def operator_behind(target: Any) -> Any:
    """The overload or the packet that a host's operator stands for. None for anything else."""
    host = dialect_of(target)
    return host and host.operator(target)


def to_keep_for(operators: Collection[str]) -> set[str]:
    """The overloads that a capture must leave whole, for a pass that looks for these operators of a dialect."""
    return {name for host in _with_dialects() for name in host.kept_whole(operators)}
