"""Reports and findings as JSON. What one release writes, every later one must read."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from fxlab.engine.results import Finding, Result
from fxlab.errors import UsageError

FORMAT_VERSION = 1
REPORT, FINDING = "fxlab-report", "fxlab-finding"
_MAX_BYTES = 256 << 20
# Any other field with a default may be absent, so that one can be added without a new format version.
_NEVER_ABSENT = {"tried", "fired", "judged", "findings", "cause", "replay"}


@dataclass
class Options:
    """What decides the programs and their verdicts, so a resumed run must keep it."""

    subjects: list[str]
    ir: str | None
    device: str
    allow: list[str]
    also: list[str]
    around: str | None
    seed: int


@dataclass
class KnownFinding:
    cause: str
    in_contract: bool
    script: str


@dataclass
class Run:
    options: Options
    budget: float
    timeout: float
    memory: int
    versions: dict[str, str]
    elapsed: float = 0.0
    finished: bool = False
    positions: dict[str, int] = field(default_factory=dict)  # how far each sequence of programs has got
    known: dict[str, KnownFinding] = field(default_factory=dict)


@dataclass
class Report:
    run: Run
    subjects: list[Result]


@dataclass
class _Cause:
    kind: str
    origin: str
    rewritten: list[str]
    coverage: list[int]
    needs: list[str] = field(default_factory=list)


def _plain(record: Any) -> dict[str, Any]:
    """JSON has no infinity, which an error or a tolerance can be."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in vars(record).items()}


def dumps(record: Report | Finding) -> str:
    header = {"format": REPORT if isinstance(record, Report) else FINDING, "format_version": FORMAT_VERSION}
    return json.dumps(header | _plain(record), default=_plain, indent=1, allow_nan=False) + "\n"


def _record(kind: Any, data: dict[str, Any], where: str) -> Any:
    values = {}
    for part in fields(kind):
        place = f"{where}.{part.name}".lstrip(".")
        if part.name in data:
            values[part.name] = _typed(part.type, data[part.name], place)
        elif part.name in _NEVER_ABSENT or part.default is part.default_factory is MISSING:
            raise ValueError(f"{place} is missing")
    if kind is Finding:
        _typed(_Cause, values["cause"], f"{where}.cause".lstrip("."))
    return kind(**values)


def _typed(kind: Any, value: Any, where: str) -> Any:
    """The JSON value as the annotated type, or a ValueError that says where it isn't one."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin is UnionType:
        return None if value is None else _typed(arguments[0], value, where)
    if isinstance(value, dict) and is_dataclass(kind):
        return _record(kind, value, where)
    if isinstance(value, dict) and origin in (dict, Counter):
        inner = float if origin is Counter else arguments[1]
        return origin({key: _typed(inner, item, f"{where}.{key}") for key, item in value.items()})
    if isinstance(value, list) and origin in (list, tuple):
        return origin(_typed(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(value))
    if kind is float and type(value) in (int, float):
        if math.isfinite(value) and value >= 0:
            return value
    elif type(value) is kind and (kind is not int or value >= 0 or where.endswith(("seed", "]"))):
        return value
    raise ValueError(f"{where} can't be {value!r:.40}")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def read(path: Path) -> Report | Finding | None:
    """None for JSON that is neither. Reading runs no code."""
    with _reading(path):
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {_MAX_BYTES >> 20} MB")
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.get("format") not in (REPORT, FINDING):
            return None
        version = _typed(int, data.get("format_version"), "format_version")
        if version > FORMAT_VERSION:
            raise UsageError(f"{path} has format version {version}, from a newer fxlab; upgrade to read it")
        if version < 1:
            raise ValueError(f"format_version can't be {version}")
        return _record(Report if data["format"] == REPORT else Finding, data, "")


def read_finding(path: Path) -> Finding:
    if not isinstance(finding := read(path), Finding):
        raise UsageError(f"{path} isn't an fxlab finding; those are in the findings folder of a run's --out")
    return finding


def read_report(path: Path) -> Report:
    if not isinstance(report := read(path), Report):
        raise UsageError(f"{path} isn't an fxlab report")
    return report
