"""Which host and which IRs a pass is for, when nobody has said."""

from collections.abc import Sequence
from typing import Any

from fxlab.errors import UsageError
from fxlab.hosts.base import NO_HOST, Host, host_of, overridden
from fxlab.judge.form import form_of
from fxlab.subjects.hints import Hints, scan
from fxlab.subjects.wrappers import real_passes

_OF_MODULES = {"call_module", "call_method", "named_modules", "get_submodule"}


def _hints(passes: Sequence[Any]) -> Hints:
    return scan([real for given in passes for real in real_passes(given)])


def host_for(passes: Sequence[Any], irs: Sequence[Any], named: Host | None) -> Host:
    """`named` is the project's. Unless it says which passes are its own, it has all that no other host claims."""
    if named and any(map(named.claims, passes)):
        return named
    host = host_of(passes, irs)
    is_choosy = (
        named and not type(named).__module__.startswith("fxlab.") and (named.packages or overridden(named, "claims"))
    )
    if named and not is_choosy and (host is NO_HOST or host.is_general):
        return named
    return host_of([], sorted(_hints(passes).dialects)) if host is NO_HOST and not irs else host


def plausible_irs(passes: Sequence[Any]) -> list[str]:
    """The likeliest first. An IR is left out only if the pass's code shows that it can't be meant."""
    try:
        forms = [form_of(given) for given in passes]
    except UsageError:  # making the plan will say so
        return ["export"]
    hints = _hints([form.fn for form in forms])
    if any(form.needs_program for form in forms):
        return ["export", "core"]
    of_aten, of_modules = "aten" in hints.levels, not _OF_MODULES.isdisjoint(hints.words)
    # Python's own operators stand for those on tensors only in a graph of torch's functions.
    of_python = "nn" in hints.levels or ("python" in hints.levels and of_modules)
    of_python |= not of_aten and bool(set(+hints.python_operators) - {"getitem"})
    if "example_value" in hints.words and "val" not in hints.words:
        return ["dynamo", "export"]
    if not of_aten and "val" not in hints.words and (of_python or of_modules):
        return ["fx", "export"]
    # The graphs of `fx` have no metadata, and no operator of ATen's.
    reads_metadata = not hints.words.isdisjoint(("val", "tensor_meta"))
    return ["export", *["fx"] * (of_python or not (of_aten or reads_metadata)), "core", "aten"]
