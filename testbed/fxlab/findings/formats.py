"""Reports, findings and baselines as JSON. What one release writes, every later one must read."""

import json
import math
import re
from dataclasses import dataclass, field, make_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import StrictBool, StrictInt, TypeAdapter, ValidationError

from fxlab.contract import FLAGS
from fxlab.errors import UsageError, did_you_mean
from fxlab.findings.causes import Cause
from fxlab.findings.records import Amount, Count, Finding, Result

FORMAT_VERSION = 1
_MAX_BYTES = 256 << 20
# These have defaults for those who build a record, but every file has them.
_NEVER_ABSENT = {Result: ("tried", "fired", "judged", "findings"), Finding: ("cause", "replay")}


def _optional(name: str, kind: Any) -> tuple[str, Any, Any]:
    return name, kind | None, field(default=None)


# What decides the programs and their verdicts, so a resumed run must keep it. None is an option that wasn't given.
RunOptions: Any = make_dataclass(
    "RunOptions",
    [
        ("subjects", list[str]),
        ("device", str),
        ("seed", StrictInt),
        *(_optional(name, str) for name in ("ir", "around", "role")),
        _optional("without", list[str]),
        *(_optional(name, flag.type) for name, flag in FLAGS.items()),
    ],
    namespace={"__module__": __name__},
)


@dataclass
class KnownFinding:
    cause: str
    in_contract: StrictBool
    script: str


@dataclass
class Run:
    options: RunOptions
    budget: Amount
    timeout: Amount
    memory: Count
    versions: dict[str, str]
    elapsed: Amount = 0.0
    finished: StrictBool = False
    positions: dict[str, Count] = field(default_factory=dict)  # how far each sequence of programs has got
    known: dict[str, KnownFinding] = field(default_factory=dict)
    min_fired: Count = 1
    baseline: str | None = None  # if the command named one
    identities: dict[str, str] = field(default_factory=dict)  # by the subject's name
    sources: dict[str, str] = field(default_factory=dict)  # a digest of each file that the verdicts depend on
    left_out: dict[str, list[str]] = field(default_factory=dict)  # what a package has besides its subjects, by reason
    not_imported: list[str] = field(default_factory=list)  # the subjects whose modules failed to import


@dataclass
class Report:
    run: Run
    subjects: list[Result]


@dataclass
class StoredSymptom:
    kind: str
    origin: str = ""
    severity: int = -1


@dataclass
class Accepted:
    """A finding that a project lives with."""

    failure: str
    program: list[str]  # for the reader; `replay` has what is run
    ir: str
    symptom: StoredSymptom
    replay: dict[str, Any]
    id: str = ""  # the name of its file
    subject: str = ""  # the identity of its pass
    names: list[str] = field(default_factory=list)  # in its place, in an entry from version 1
    reason: str = ""
    own_ir: bool = False  # its IR is a user's capture step
    device: str = "cpu"
    intermittent: str = ""
    near_misses: list[str] = field(default_factory=list)


@dataclass
class _AcceptedInVersion1:
    id: str
    names: list[str]
    message: str
    source: str
    ir: str
    intermittent: str
    cause: Cause
    replay: dict[str, Any]
    reason: str = ""


@dataclass
class BaselineFile:
    """Version 1 of the baseline."""

    findings: list[_AcceptedInVersion1]


FORMATS: dict[Any, str] = {
    Report: "fxlab-report", Finding: "fxlab-finding", BaselineFile: "fxlab-baseline", Accepted: "fxlab-baseline-entry",
}  # fmt: skip
Record = TypeVar("Record", Report, Finding, BaselineFile, Accepted)


def _version(kind: Any) -> int:
    return 2 if kind is Accepted else FORMAT_VERSION


def header(kind: Any) -> dict[str, Any]:
    return {"format": FORMATS[kind], "format_version": _version(kind)}


def _plain(record: Any) -> dict[str, Any]:
    """JSON has no infinity, which an error or a tolerance can be."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in vars(record).items()}


def dumps(record: Report | Finding) -> str:
    return json.dumps(header(type(record)) | _plain(record), default=_plain, indent=1, allow_nan=False) + "\n"


adapter = cache(TypeAdapter)


def _require_fields(kind: Any, data: dict[str, Any], where: str = "") -> None:
    for name in _NEVER_ABSENT.get(kind, ()):
        if name not in data:
            raise ValueError(f"{where}{name} is missing")
    name, inner = {Report: ("subjects", Result), Result: ("findings", Finding)}.get(kind, ("", None))
    for index, item in enumerate(data[name] if inner else ()):
        _require_fields(inner, item, f"{where}{name}[{index}].")


def _problem(error: ValidationError) -> str:
    first = error.errors()[0]
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    return f"{where} is missing" if first["type"] == "missing" else f"{where} can't be {first['input']!r:.40}"


def _parse(path: Path) -> Any:
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {_MAX_BYTES >> 20} MB")
    content = path.read_bytes()
    if marker := re.search(rb"^(<{7}|={7}|>{7})", content, re.MULTILINE):
        line = content.count(b"\n", 0, marker.start()) + 1
        raise UsageError(f"{path} has git's conflict markers, from line {line}; resolve the merge first")
    data = json.loads(content)
    kind = next((kind for kind, name in FORMATS.items() if isinstance(data, dict) and data.get("format") == name), None)
    if kind is None:
        return None
    if type(version := data.get("format_version")) is not int or version < 1:
        raise ValueError(f"format_version can't be {version!r:.40}")
    if version > _version(kind):
        raise UsageError(f"{path} has format version {version}, from a newer fxlab; upgrade to read it")
    record = adapter(kind).validate_python(data)
    _require_fields(kind, data)
    return record


def read(path: Path) -> Report | Finding | BaselineFile | Accepted | None:
    """None for JSON that is none of them. Reading runs no code."""
    try:
        return _parse(path)
    except UsageError:
        raise
    except OSError as error:
        near = did_you_mean(path) if isinstance(error, FileNotFoundError) else ""
        raise UsageError(f"can't read {path}: {error.strerror}.{near}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        cause = _problem(error) if isinstance(error, ValidationError) else error
        raise UsageError(f"{path} is damaged: {cause}") from error


def read_as(kind: type[Record], path: Path) -> Record:
    if not isinstance(record := read(path), kind):
        advice = "; those are in the findings folder of a run's --out" if kind is Finding else ""
        raise UsageError(f"{path} isn't an {FORMATS[kind].replace('-', ' ')}{advice}")
    return record
