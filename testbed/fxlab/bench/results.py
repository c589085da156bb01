"""Results, read from and written as pytest-benchmark's JSON. What fxlab adds is under the key "fxlab"."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from fxlab.bench.errors import NoBenchmarks
from fxlab.errors import UsageError

FORMAT_VERSION = 1

# A subject's target is set against its fastest rival. A reference is only shown beside it.
# A control is the same work with no contender at all, and is subtracted before any ratio is taken.
Role = Literal["subject", "rival", "reference", "control"]


@dataclass(frozen=True)
class Timing:
    """Seconds a round."""

    median: float
    q1: float
    q3: float
    rounds: int

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        q1, median, q3 = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else [samples[0]] * 3
        return cls(median, q1, q3, len(samples))


@dataclass(frozen=True)
class Label:
    """What was measured."""

    comparison: str
    contender: str
    point: int | str = ""  # a size, or the name of a model
    unit: str = ""
    device: str = ""
    role: Role = "reference"
    title: str = ""
    target: float | None = None  # times as fast as the fastest rival

    @property
    def where(self) -> str:
        return f"{self.point:,} {self.unit}" if isinstance(self.point, int) else self.point

    @property
    def group(self) -> str:
        return ", ".join(part for part in (self.comparison, self.where, self.device) if part)

    @property
    def name(self) -> str:
        return f"{self.group}: {self.contender}"


@dataclass(frozen=True)
class Measurement:
    label: Label
    timing: Timing
    peak_bytes: int | None = None
    note: str = ""


@dataclass
class BenchmarkRun:
    measurements: list[Measurement] = field(default_factory=list)
    started: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # a case's name, and why it has no time
    skipped: dict[str, str] = field(default_factory=dict)


def row_extras(label: Label, peak_bytes: int | None, note: str) -> dict[str, Any]:
    """One benchmark's `extra_info`."""
    return {"fxlab": {"format_version": FORMAT_VERSION, **asdict(label), "peak_bytes": peak_bytes, "note": note}}


def run_extras(run: BenchmarkRun) -> dict[str, Any]:
    """What fxlab adds at the top of the file."""
    about = {"environment": run.environment, "failed": run.failed, "skipped": run.skipped}
    return {"fxlab": {"format_version": FORMAT_VERSION, **about}}


def dumps(run: BenchmarkRun) -> str:
    rows = [
        {
            "group": row.label.group,
            "name": row.label.name,
            "stats": asdict(row.timing),
            "extra_info": row_extras(row.label, row.peak_bytes, row.note),
        }
        for row in run.measurements
    ]
    return json.dumps({"written_by": "fxlab bench", **run_extras(run), "datetime": run.started, "benchmarks": rows})


def load(path: Path) -> BenchmarkRun:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: it is not valid JSON ({error})") from error
    if not isinstance(document, dict) or "benchmarks" not in document:
        raise NoBenchmarks(f"{path} is not pytest-benchmark's JSON: it has no 'benchmarks' list")
    try:
        return _parse_run(document)
    except UsageError as error:
        raise UsageError(f"{path} {error}") from None


def load_all(source: Path) -> list[BenchmarkRun]:
    """The run in a file, or those under a folder, oldest first. Other JSON in a folder is passed over."""
    if not source.is_dir():
        return [load(source)]
    runs = []
    for path in sorted(source.rglob("*.json")):
        try:
            runs.append(load(path))
        except NoBenchmarks:
            continue
    if not runs:
        raise NoBenchmarks(f"{source} holds no benchmark results; make some with pytest --benchmark-json=FILE")
    return sorted(runs, key=lambda run: run.started)


_REQUIRED = object()
_NUMBER = (int, float)
_LARGEST = 1e30  # also keeps out NaN and infinity, which Python's JSON reader accepts
_LABEL_TYPES = {"point": (int, str), "target": (*_NUMBER, type(None))}


def _read(record: Any, key: str, kinds: type | tuple[type, ...], default: Any = _REQUIRED) -> Any:
    if not isinstance(record, dict):
        raise UsageError(f"is damaged: expected an object with {key!r}")
    value = record.get(key, default)
    if value is _REQUIRED:
        raise UsageError(f"is damaged: {key!r} is missing")
    if not isinstance(value, kinds) or (isinstance(value, _NUMBER) and not 0 <= value < _LARGEST):
        raise UsageError(f"is damaged: {key!r} can't be {value!r:.40}")
    return value


def _our_part(record: Any) -> dict[str, Any]:
    ours = _read(record, "fxlab", dict, {})
    if ours and (version := _read(ours, "format_version", int)) > FORMAT_VERSION:
        raise UsageError(f"has format version {version}, but this fxlab reads up to {FORMAT_VERSION}: upgrade it")
    return ours


def _parse_run(document: dict[str, Any]) -> BenchmarkRun:
    ours = _our_part(document)
    environment, failed, skipped = (
        {name: str(text) for name, text in _read(ours, key, dict, {}).items()}
        for key in ("environment", "failed", "skipped")
    )
    rows = [_parse_row(row) for row in _read(document, "benchmarks", list)]
    if not (rows or failed or skipped):
        raise UsageError("has no results: its 'benchmarks' list is empty")
    return BenchmarkRun(rows, _read(document, "datetime", str, ""), environment or _machine(document), failed, skipped)


def _machine(document: dict[str, Any]) -> dict[str, str]:
    machine = _read(document, "machine_info", dict, {})
    found = {"Python": machine.get("python_version"), "CPU": _read(machine, "cpu", dict, {}).get("brand_raw")}
    return {name: str(value) for name, value in found.items() if value}


def _parse_row(row: Any) -> Measurement:
    stats = _read(row, "stats", dict)
    timing = Timing(*(_read(stats, part.name, _NUMBER) for part in fields(Timing)))
    ours = _our_part(_read(row, "extra_info", dict, {}))
    if not ours:
        name = _read(row, "name", str)
        group = _read(row, "group", (str, type(None)), None)
        return Measurement(Label(group or "ungrouped", name if group else _read(row, "fullname", str, name)), timing)
    label = Label(*(_read(ours, part.name, _LABEL_TYPES.get(part.name, str)) for part in fields(Label)))
    if label.role not in get_args(Role):
        raise UsageError(f"is damaged: 'role' can't be {label.role!r:.40}")
    return Measurement(label, timing, _read(ours, "peak_bytes", (int, type(None)), None), _read(ours, "note", str, ""))
