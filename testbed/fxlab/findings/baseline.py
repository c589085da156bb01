"""The findings that a project has accepted. Importing this costs no torch.

The baseline is a folder with a file for each entry, since git can't merge two branches that add to one list.
"""

import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fxlab.errors import Notice, UsageError, did_you_mean
from fxlab.findings import entries
from fxlab.findings.formats import Accepted, BaselineFile, read_as
from fxlab.findings.records import Finding
from fxlab.findings.store import write_atomically

NAME = "fxlab-baseline"
# It also keeps the folder in git once the last entry has gone.
_README = """# Accepted findings

Each file here is a failure that fxlab has found in a pass, and that doesn't fail a check. Say why in its `reason`.
`fxlab accept` and `fxlab check --accept` add entries. `fxlab check --prune` removes those that no longer show.
An entry holds a program that checks run, so review it as you would a test.
"""


def _single_file(folder: Path) -> Path:
    """Where version 1 kept all entries."""
    return folder if folder.is_file() else Path(f"{folder}.json")


def _folder(path: Path) -> Path:
    return path.with_suffix("") if path.suffix == ".json" else path


def exists(path: Path) -> bool:
    return _folder(path).is_dir() or _single_file(_folder(path)).is_file()


def is_baseline(path: Path) -> bool:
    readme = _folder(path) / "README.md"
    return _folder(path).name == NAME or (readme.is_file() and readme.read_bytes().startswith(_README[:19].encode()))


def _named(given: str | Path | None) -> str | Path | None:
    return given or os.environ.get("FXLAB_BASELINE")


def location(given: str | Path | None = None) -> Path:
    """The folder that is named, or else the nearest in this folder or above it, or else a new one here."""
    if named := _named(given):
        return _folder(Path(named))
    return next((above / NAME for above in (Path.cwd(), *Path.cwd().parents) if exists(above / NAME)), Path(NAME))


def _absence(named: str | Path) -> str:
    return f"there is no baseline {named}.{did_you_mean(Path(named))}"


def _records(folder: Path) -> dict[str, dict[str, Any]]:
    """By id, as the files have them: with whatever a user has added."""
    records: dict[str, dict[str, Any]] = {}
    if (file := _single_file(folder)).is_file():
        read_as(BaselineFile, file)
        records |= {old["id"]: entries.from_version_1(old) for old in json.loads(file.read_bytes())["findings"]}
    for file in sorted(folder.glob("*.json")):
        entries.check(read_as(Accepted, file), file)
        records[file.stem] = json.loads(file.read_bytes())
    return records


def accepted_findings(given: str | Path | None = None) -> tuple[Accepted, ...]:
    """One that an option names must exist. The variable may be set before anything has been accepted."""
    folder = location(given)
    if (named := _named(given)) and not exists(folder):
        if given:
            raise UsageError(_absence(given))
        warnings.warn(f"FXLAB_BASELINE is set, but {_absence(named)}", Notice, stacklevel=3)
    return tuple(entries.loaded(name, record) for name, record in _records(folder).items())


def _save(folder: Path, name: str, record: dict[str, Any]) -> None:
    if not re.fullmatch(r"[\w-]+", name):
        raise UsageError(f"a finding can't have the id {name!r:.60}")
    write_atomically(folder / f"{name}.json", entries.text(record))


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, dict[str, Any]]]:
    """Gives the records to change. It writes only those that change, and moves a file of version 1 into the folder."""
    import fcntl

    folder = _folder(path)
    if not folder.parent.is_dir():
        raise UsageError(f"can't write {path}: there is no folder {folder.parent}")
    try:
        descriptor = os.open(folder.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            before = _records(folder)
            yield (after := dict(before))
            if folder.is_file():  # of version 1, under a name with another ending
                os.link(folder, f"{folder}.json")
                folder.unlink()
            folder.mkdir(exist_ok=True)
            if not (folder / "README.md").exists():
                write_atomically(folder / "README.md", _README)
            for name, record in after.items():
                if record != before.get(name) or not (folder / f"{name}.json").exists():
                    _save(folder, name, record)
            for name in before.keys() - after.keys():
                (folder / f"{name}.json").unlink(missing_ok=True)
            _single_file(folder).unlink(missing_ok=True)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from error


def one_for_each_cause(findings: Sequence[Finding]) -> dict[str, Finding]:
    """For each finding's id, the one among them whose entry will excuse it."""
    chosen: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda found: (found.cause.severity, len(found.cause.traits), found.operators)):
        alike = (kept for kept in chosen.values() if entries.scope_of(kept) == entries.scope_of(finding))
        chosen.setdefault(finding.id, next((kept for kept in alike if kept.cause.covers(finding.cause)), finding))
    return chosen


def accept(findings: Sequence[Finding], path: Path, reason: str = "") -> None:
    """An entry that is there already keeps what a user wrote in it, unless there is a new reason."""
    with _editing(path) as records:
        for finding in findings:
            earlier = records.get(finding.id, {})
            records[finding.id] = earlier | entries.of_finding(finding, reason or earlier.get("reason", ""))


def remove(names: Sequence[str], path: Path) -> None:
    with _editing(path) as records:
        for name in names:
            records.pop(name, None)


def assign(identities: Mapping[str, str], path: Path) -> None:
    """Ties entries of version 1, which have only a bare name, to the pass that they were seen to be about."""
    with _editing(path) as records:
        for name, identity in identities.items():
            records[name] = {"subject": identity} | {k: v for k, v in records[name].items() if k != "names"}
