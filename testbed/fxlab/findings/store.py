"""A folder of results. Files are written whole or not at all, and only fxlab's own are ever replaced."""

import os
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from fxlab.errors import UsageError
from fxlab.findings.formats import FORMAT_VERSION, FORMATS, Report, dumps, read, read_as
from fxlab.findings.records import Finding

SCRIPT_HEADER = f"# fxlab reproducer, format {FORMAT_VERSION}. Run it with python or with pytest."
_MARKS = {
    "report.json": f'"{FORMATS[Report]}"',
    "index.html": '<meta name="generator" content="fxlab">',
    "junit.xml": '<testsuite name="fxlab"',
}
_LOCK, _DRAFT = ".fxlab.lock", ".fxlab-{}.tmp"
_LOCK_SECONDS = 1.0  # the workers of a killed run hold its lock for a moment longer


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(_DRAFT.format(uuid.uuid4().hex))
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def unless_left_empty(folder: Path) -> Iterator[None]:
    """Removes those of the folder and its parents that the block made and put nothing in."""
    missing = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        yield
    finally:
        with suppress(OSError):
            for path in filter(os.path.lexists, missing):
                path.rmdir()


class Store:
    def __init__(self, folder: Path, extras: tuple[str, ...] = ()) -> None:
        """`extras` are the files that a run is to write besides its report and its page."""
        self.folder, self.findings, self.extras = folder, folder / "findings", extras
        self._earlier = folder / ".earlier"

    @contextmanager
    def writing(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.filename} isn't a folder" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"can't write to {self.folder}: {cause or error}{advice}") from error

    def _check_own(self, name: str) -> None:
        path = self.folder / name
        if not os.path.lexists(path):
            return
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if _MARKS[name].encode() in file.read(500):
                    return
        raise UsageError(f"{path} wasn't written by fxlab, and won't be overwritten; choose another --out")

    def _prepare(self, stack: ExitStack, folder: Path) -> None:
        stack.enter_context(unless_left_empty(folder))
        folder.mkdir(parents=True, exist_ok=True)
        # A byte is written, since a full disk still has room for an empty file.
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")

    def _lock(self, stack: ExitStack) -> None:
        try:
            stack.enter_context(FileLock(self.folder / _LOCK, timeout=_LOCK_SECONDS))
        except Timeout:
            raise UsageError(
                f"another fxlab run is writing to {self.folder}; wait for it, or choose another --out"
            ) from None
        stack.callback(self._drop_lone_lock)

    def _drop_lone_lock(self) -> None:
        """Beside results it stays: deleting it would let two waiting runs each lock a file of their own."""
        with suppress(OSError):
            if os.listdir(self.folder) == [_LOCK]:
                (self.folder / _LOCK).unlink()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one run, having made sure that the run can write its results."""
        with ExitStack() as stack:
            with self.writing():
                for name in ("report.json", "index.html", *self.extras):
                    self._check_own(name)
                self._prepare(stack, self.folder)
                self._lock(stack)
                self._prepare(stack, self.findings)
                for folder in (self.folder, self.findings):
                    for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 32)):
                        draft.unlink()
            yield

    def _may_write(self, name: str, script: str) -> bool:
        """A script that differs from what fxlab last wrote under its name is the user's."""
        path, record = self.findings / f"{name}.py", self.findings / f"{name}.json"
        if any(file.is_symlink() or (file.exists() and not file.is_file()) for file in (path, record)):
            return False
        try:
            written = [script, *([read_as(Finding, record).script] if record.exists() else [])]
        except UsageError:
            return False
        return not path.exists() or path.read_text("utf-8", "replace") in written

    def _script_path(self, name: str, script: str) -> Path:
        self.findings.mkdir(parents=True, exist_ok=True)
        for candidate in (f"{name}_{count}" if count else name for count in range(1000)):
            if self._may_write(candidate, script):
                return self.findings / f"{candidate}.py"
        raise UsageError(f"{self.findings} has no free name for {name}")

    def save_script(self, name: str, script: str) -> Path:
        write_atomically(path := self._script_path(name, script), script)
        return path

    def save_finding(self, finding: Finding) -> None:
        """Sets the finding's path once both of its files are written."""
        path = self.save_script(finding.id, finding.script)
        write_atomically(path.with_suffix(".json"), dumps(replace(finding, path=str(path))))
        finding.path = str(path)

    def set_aside(self, current: Collection[str]) -> None:
        """Moves fxlab's files of findings out of sight, except the scripts that are `current` and their records.

        A later run still tries them first. A script that the user has edited stays.
        """
        names = {Path(path).stem for path in current}
        for record in sorted(self.findings.glob("*.json")):
            with suppress(UsageError):
                if record.stem not in names and self._may_write(record.stem, read_as(Finding, record).script):
                    self._earlier.mkdir(exist_ok=True)
                    for file in filter(Path.exists, (record.with_suffix(".py"), record)):
                        file.replace(self._earlier / file.name)
        for script in self.findings.glob("known_*.py"):
            if script.stem not in names and script.read_bytes().startswith(SCRIPT_HEADER.encode()):
                self._earlier.mkdir(exist_ok=True)
                script.replace(self._earlier / script.name)

    def has_own(self, name: str) -> bool:
        with suppress(UsageError):
            self._check_own(name)
            return (self.folder / name).exists()
        return False

    def stored_findings(self) -> tuple[list[Finding], list[str]]:
        """The readable ones, newest first, and what is wrong with each of the others."""
        found, problems = {}, []
        for path in (*sorted(self._earlier.glob("*.json")), *sorted(self.findings.glob("*.json"))):
            try:
                if isinstance(finding := read(path), Finding):
                    found[path.name] = path.stat().st_mtime, replace(finding, path=str(path.with_suffix(".py")))
            except (UsageError, OSError) as error:
                problems.append(f"passed over a stored finding: {error}")
        return [finding for _, finding in sorted(found.values(), key=lambda pair: (-pair[0], pair[1].id))], problems

    def save(self, name: str, text: str) -> None:
        self._check_own(name)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / name, text)
