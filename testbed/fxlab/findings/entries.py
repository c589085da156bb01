"""One entry of a baseline: short enough to review, and with nothing that is particular to one machine."""

import json
import math
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from fxlab.errors import UsageError
from fxlab.findings.formats import Accepted, adapter, header
from fxlab.findings.records import Finding
from fxlab.irs.table import IRS

_BOILERPLATE = ("", "class Net(nn.Module):", "def __init__(self):", "super().__init__()", "self.eval()")
# What a stored program is read as having where it says nothing.
_DEFAULTS = {
    "fill": "normal", "layout": "contiguous", "name": "", "keyword": False, "code": "", "scope": "", "writes": None,
    "condition": "", "draws": False, "data_dependent": False, "lender": None, "container": "tuple", "training": False,
    "minimums": [], "imports": [], "finite": False, "declared": "auto",
}  # fmt: skip
_OF_THE_CASE = ("seed", "program", "calls", "earlier", "whole", "strict")
_IRS = (*IRS, "eager")


def _without_defaults(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_defaults(item) for key, item in data.items() if _DEFAULTS.get(key, ...) != item}
    return list(map(_without_defaults, data)) if isinstance(data, list) else data


def _record(about: dict[str, Any], reason: Any, failure: str, source: str, ir: str, **rest: Any) -> dict[str, Any]:
    program = [line.removeprefix("    ") for line in source.splitlines() if line.strip() not in _BOILERPLATE]
    rest = {"own_ir": ir not in _IRS} | rest | {"replay": _without_defaults(json.loads(json.dumps(rest["replay"])))}
    told = {"reason": reason, "failure": failure, "program": program, "ir": ir}
    return about | told | {key: value for key, value in rest.items() if value}


def _symptom(cause: dict[str, Any]) -> dict[str, Any]:
    return {key: cause[key] for key in ("kind", "origin", "severity") if key in cause}


def scope_of(finding: Finding) -> tuple[Any, ...]:
    return finding.replay.get("identity") or (finding.subject, finding.replay.get("subject")), finding.ir


def of_finding(finding: Finding, reason: str) -> dict[str, Any]:
    if missing := [name for name in _OF_THE_CASE[:3] if name not in finding.replay]:
        raise UsageError(f"the finding {finding.id} is damaged: it has no {missing[0]!r}")
    variable = str(finding.replay.get("subject") or finding.subject).rpartition(":")[2]
    identity = finding.replay.get("identity")
    return _record(
        {"subject": identity} if identity else {"names": list(dict.fromkeys([finding.subject, variable]))},
        reason, f"{finding.kind}: {finding.message}", finding.source, finding.ir,
        device=finding.device != "cpu" and finding.device, intermittent=finding.intermittent,
        symptom=_symptom(vars(finding.cause)), near_misses=finding.cause.near_misses,
        replay={name: finding.replay[name] for name in _OF_THE_CASE if name in finding.replay},
    )  # fmt: skip


def from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in old.items() if key not in ("id", "names", "reason", "message", "source", "ir")}
    record = _record(
        {"names": old["names"]}, old.get("reason", ""), old["message"], old["source"], old["ir"],
        intermittent=rest.pop("intermittent"), symptom=_symptom(rest.pop("cause")), replay=rest.pop("replay"),
    )  # fmt: skip
    return record | {key: value for key, value in rest.items() if key not in record}


def loaded(name: str, record: dict[str, Any]) -> Accepted:
    entry: Accepted = adapter(Accepted).validate_python(record | {"id": name})
    return entry


def check(entry: Accepted, file: Path) -> None:
    """Such an entry would otherwise apply to no check, in silence."""
    if not (entry.subject or entry.names):
        raise UsageError(f"{file} is damaged: subject is missing")
    if entry.ir not in _IRS and not entry.own_ir:
        near = "".join(f" Did you mean {name}?" for name in get_close_matches(entry.ir, _IRS, 1))
        raise UsageError(f"{file} has the unknown IR {entry.ir!r}.{near}")


def text(record: dict[str, Any]) -> str:
    """A line for each field, and for each line of the program."""

    def spelled(key: str, value: Any) -> str:
        if key == "program":
            return json.dumps(value, indent=1, ensure_ascii=False).replace("\n", "\n ")
        return json.dumps(value, ensure_ascii=False)

    fields = header(Accepted) | record
    return "{\n" + ",\n".join(f" {json.dumps(key)}: {spelled(key, value)}" for key, value in fields.items()) + "\n}\n"


def is_about(entry: Accepted, identity: str, name: str, reference: str | None) -> bool:
    """Version 1 knew a pass by its bare name, and by its reference too if another in its run had that name."""
    if entry.subject:
        return entry.subject == identity
    if qualified := {each for each in entry.names if ":" in each}:
        return not qualified.isdisjoint((identity, name, reference))
    return not {name, str(reference).rpartition(":")[2]}.isdisjoint(entry.names)


def gave_the_same_values(entry: Accepted, message: str) -> bool:
    """All that tells the pass of an entry with a bare name from its namesakes."""
    then, now = (list(map(float, re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text))) for text in (entry.failure, message))
    return len(then) != len(now) or all(math.isclose(*pair, rel_tol=1e-3, abs_tol=1e-6) for pair in zip(then, now))
