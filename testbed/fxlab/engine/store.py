"""A folder of results. Files are written whole or not at all, and only fxlab's own are ever replaced."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fxlab.engine.results import Finding, Result
from fxlab.errors import UsageError

FORMAT_VERSION = 1
REPORT, FINDING = "fxlab-report", "fxlab-finding"
SCRIPT_HEADER = f"# fxlab reproducer, format {FORMAT_VERSION}. Run it with python or with pytest."
PAGE_MARK = '<meta name="generator" content="fxlab">'
_MARKS = {"report.json": f'"format": "{REPORT}"', "index.html": PAGE_MARK}


def write_atomically(path: Path, text: str) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".fxlab-", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.chmod(temporary, 0o644)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _document(kind: str, data: dict[str, Any]) -> str:
    return json.dumps({"format": kind, "format_version": FORMAT_VERSION, **data}, indent=1, allow_nan=False) + "\n"


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    try:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.get("format") != kind:
            raise UsageError(f"{path} isn't an {kind.replace('-', ' ')}")
        if data["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {data['format_version']}, from a newer fxlab; upgrade to read it"
            )
        yield data
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged ({type(error).__name__}: {error})") from error


def _record(kind: Any, data: dict[str, Any]) -> Any:
    return kind(**{field.name: data[field.name] for field in fields(kind)})


def read_finding(path: Path) -> Finding:
    with _reading(path, FINDING) as data:
        return _record(Finding, data)


def read_report(path: Path) -> tuple[dict[str, Any], list[Result]]:
    """The run's facts, and a result for each subject."""
    with _reading(path, REPORT) as data:
        results = [_record(Result, entry) for entry in data["subjects"]]
        for result in results:
            result.findings = [_record(Finding, finding) for finding in result.findings]
            for name in ("skipped", "blamed_on_capture", "known", "seconds"):
                setattr(result, name, Counter(dict(getattr(result, name))))
            sum([result.tried, result.fired, result.judged, result.unstable, result.outside_contract])
        return {key: data["run"][key] for key in RUN_KEYS}, results


RUN_KEYS = ("options", "seed", "budget", "elapsed", "finished", "versions", "positions", "known")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self.findings = folder, folder / "findings"

    def check_own(self, name: str) -> None:
        path = self.folder / name
        if (
            path.is_symlink()
            or path.is_dir()
            or (path.exists() and _MARKS[name].encode() not in path.read_bytes()[:2000])
        ):
            raise UsageError(f"{path} wasn't written by fxlab, and won't be overwritten; choose another --out")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one run, having made sure that the run can write its results."""
        lock = FileLock(self.folder / ".fxlab.lock")
        try:
            for name in _MARKS:
                self.check_own(name)
            self.findings.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
            for folder in (self.folder, self.findings):
                tempfile.TemporaryFile(dir=folder).close()
        except Timeout:
            raise UsageError(
                f"another fxlab run is writing to {self.folder}; wait for it, or choose another --out"
            ) from None
        except OSError as error:
            raise UsageError(f"can't write to {self.folder}: {error.strerror}") from error
        try:
            yield
        finally:
            lock.release()

    def _free_name(self, name: str, script: str) -> str:
        """A script that differs from what fxlab last wrote under its name is the user's."""
        for candidate in (name if not count else f"{name}_{count}" for count in range(1000)):
            path, record = self.findings / f"{candidate}.py", self.findings / f"{candidate}.json"
            try:
                written = [script, *([read_finding(record).script] if record.exists() else [])]
            except UsageError:
                continue
            if not path.is_symlink() and (not path.exists() or path.read_text("utf-8", "replace") in written):
                return candidate
        raise UsageError(f"{self.findings} has no free name for {name}")

    def save_script(self, name: str, script: str) -> Path:
        self.findings.mkdir(parents=True, exist_ok=True)
        write_atomically(path := self.findings / f"{self._free_name(name, script)}.py", script)
        return path

    def save_finding(self, finding: Finding) -> None:
        path = self.save_script(finding.id, finding.script)
        finding.path = str(path)
        write_atomically(path.with_suffix(".json"), _document(FINDING, asdict(finding)))

    def stored_findings(self) -> list[Finding]:
        """The readable ones, newest first."""
        found = []
        for path in sorted(self.findings.glob("*.json"), key=os.path.getmtime, reverse=True):
            with suppress(UsageError):
                found.append(read_finding(path))
        return found

    def save_report(self, run: dict[str, Any], results: list[Result]) -> None:
        subjects = [vars(result) | {"findings": [asdict(finding) for finding in result.findings]} for result in results]
        self.save("report.json", _document(REPORT, {"run": run, "subjects": subjects}))

    def save(self, name: str, text: str) -> None:
        self.check_own(name)
        write_atomically(self.folder / name, text)
