"""A pass's record as checks to run: one for each way in which its tests set it up."""

import copy
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fxgen import Program
from fxgen.toolkit import Settings, import_outline, make_settings
from fxlab.errors import first_line
from fxlab.hosts.base import NO_HOST, Host, host_of
from fxlab.search.around import Recorded, example_of
from fxlab.search.seeds import Seed
from fxlab.subjects.subject import Subject
from fxlab.watching.configuration import attributes, described, without
from fxlab.watching.recording import GivenGraph, Sightings

_PLAIN_VALUE = re.compile(r"True|False|None|torch\.\w+|[-\d.e]{1,6}")
_LONGEST_REASON = 120
_FEWEST_NEAR_MISSES = 3


@dataclass
class Setup:
    label: str  # the pass's name, with the settings that aren't its defaults
    subject: Subject
    ir: str | None
    reference: str | None  # a name that loads the pass in this setup
    seeds: dict[str, Seed] = field(default_factory=dict)  # by source
    rewritten: set[str] = field(default_factory=set)  # the sources of those that the pass rewrote in its test
    graphs: list[Recorded] = field(default_factory=list)  # each that it was given, imported or not


def _defaults(owner: Any) -> dict[str, str] | None:
    """The attributes of the pass as its name alone gives it."""
    with suppress(Exception):
        return attributes(owner() if isinstance(owner, type) else owner)
    return None


def _ir(pass_: Any, seen: str) -> str | None:
    """None leaves it to the host, whose own IR may look like a plainer one."""
    host = host_of([pass_])
    irs = host.irs(pass_)
    # A graph in a dialect, or from inside a compiler, is like no other. So one that is neither isn't in a dialect.
    is_clear = host_of([], [seen]) is not NO_HOST or (irs == host.own_irs and type(host).operator is not Host.operator)
    return seen if not irs or seen in irs or is_clear else None


def _setup(record: Sightings, given: GivenGraph, defaults: dict[str, str] | None) -> Setup:
    target = record.target
    settings = without(given.settings, record.state)
    own = {name: text for name, text in settings.items() if (defaults or {}).get(name) != text}
    is_plain = target.is_function or (defaults is not None and not own)
    pass_ = target.owner if is_plain else given.instance
    subject = copy.copy(target.subject) if target.subject else Subject(pass_, name=target.name)
    subject.identity = target.identity
    subject.passes = (partial(pass_, **given.options) if given.options else pass_,)
    if given.options and isinstance(pass_, type):  # they are for the call, and not for the constructor
        subject.passes = (partial(given.instance, **given.options),)
    shown = (own if defaults else {}) | {name: described(value) for name, value in given.options.items()}
    # A label goes into logs, so it has no text and no data of the user's.
    listed = ", ".join(f"{name}={text if _PLAIN_VALUE.fullmatch(text) else '...'}" for name, text in shown.items())
    ir = None if subject.contract.irs else _ir(pass_, given.ir)
    reference = target.reference if is_plain and not given.options else None
    return Setup(f"{target.name}({listed})" if listed else target.name, subject, ir, reference)


def _imported(given: GivenGraph, settings: Settings) -> tuple[Program | None, str]:
    """The program, or why there is none."""
    if isinstance(given.outline, str):
        return None, given.outline.partition("\n")[0][:_LONGEST_REASON]
    try:
        return import_outline(given.outline, settings), ""
    except Exception as error:
        return None, f"{error if type(error) is ValueError else first_line(error)!s:.{_LONGEST_REASON}}"


def setups_of(record: Sightings) -> tuple[list[Setup], Counter[str]]:
    """Also how many graphs couldn't be imported, by reason."""
    setups: dict[str, Setup] = {}
    lost, settings = Counter(record.lost), make_settings()
    defaults = None if record.target.is_function else _defaults(record.target.owner)
    for name, given in record.given.items():
        program, trouble = _imported(given, settings)
        lost.update([trouble] * (program is None))
        if program is None and example_of(given.copy, None) is None:
            continue
        setup = _setup(record, given, defaults)
        key = f"{without(given.settings, record.state)}{described(given.options)}{setup.ir}"
        setup = setups.setdefault(key, setup)
        setup.graphs.append(Recorded(given.test, given.copy, program, trouble))
        if program is not None:
            setup.seeds.setdefault(source := program.source(), Seed(program, setup.ir, given.test))
            setup.rewritten.update([source] * (name in record.rewritten))
    return list(setups.values()), lost


def worth_storing(setups: list[Setup], named: bool) -> list[Seed]:
    """A graph that the pass left alone may be a near miss. In a pipeline, though, it sees those of every other pass."""
    rewritten = [seed for setup in setups for source, seed in setup.seeds.items() if source in setup.rewritten]
    others = [seed for setup in setups for source, seed in setup.seeds.items() if source not in setup.rewritten]
    if not rewritten:  # one that the user named may change only arguments or metadata
        return others if named or len(others) <= _FEWEST_NEAR_MISSES else []
    return rewritten + others[: max(len(rewritten), _FEWEST_NEAR_MISSES)]
