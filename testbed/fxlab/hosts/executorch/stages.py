"""Whether one of ExecuTorch's passes runs before `to_edge` or after it, which decides its IR."""

import inspect
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from fxlab.hosts.base import owners_of

_PROSE = re.compile(r'""".*?"""|#[^\n]*', re.DOTALL)


class Listed(NamedTuple):
    """The names of the passes that a backend's own manager runs."""

    before_edge: Collection[str] = ()
    on_edge: Collection[str] = ()


def _names_mostly_aten(given: Any) -> bool | None:
    """As against the edge dialect's operators. If its class names neither, its module may. None if that doesn't."""
    owners = list(takewhile(lambda owner: owner.__module__ != "executorch.exir.pass_base", owners_of(given)))
    for holder in (*owners[:1], *dict.fromkeys(sys.modules.get(owner.__module__) for owner in owners)):
        with suppress(OSError, TypeError):
            source = inspect.getsource(holder)  # type: ignore[arg-type]
            edge = set(re.findall(r"ops\.edge\.\w+\.(\w+)|EdgeOpOverload", source))
            aten = set(re.findall(r"(?:torch\.ops\.|[\s(\[{])aten\.(\w+)\.\w", re.sub(_PROSE, "", source)))
            if edge or aten:
                return len(aten - edge) > len(edge)
    return None


def runs_before_edge(given: Any, listed_by: Callable[[], Listed]) -> bool | None:
    """None if nothing says."""
    listed = Listed()
    with suppress(ImportError, AttributeError, TypeError):  # another release may keep its lists elsewhere
        listed = listed_by()
    owner = next(owners_of(given))
    # The lists have the names of the backend's own passes, which say nothing of a namesake elsewhere.
    before, after = (owner.__module__.startswith("executorch.") and owner.__name__ in names for names in listed)
    if before != after:
        return before
    # One that runs at both stages and names no operator goes by their names, and more are whole before `to_edge`.
    return (before or None) if (by_code := _names_mostly_aten(given)) is None else by_code
