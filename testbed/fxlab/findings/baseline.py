"""The file of findings that a project has accepted. Importing this costs no torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from fxlab.errors import UsageError
from fxlab.findings.formats import Accepted, Baseline, dumps, read_as
from fxlab.findings.records import Finding
from fxlab.findings.store import write_atomically

FILE_NAME = "fxlab-baseline.json"


def location(given: str | Path | None = None) -> Path:
    """The file that is named, or else the nearest in this folder or above it, or else a new one here."""
    if named := given or os.environ.get("FXLAB_BASELINE"):
        return Path(named)
    folders = (Path.cwd(), *Path.cwd().parents)
    return next((folder / FILE_NAME for folder in folders if (folder / FILE_NAME).is_file()), Path(FILE_NAME))


def accepted_findings(given: str | Path | None = None) -> tuple[Accepted, ...]:
    """A file that is asked for by name must exist."""
    path = location(given)
    return tuple(read_as(Baseline, path).findings) if given or path.exists() else ()


def _entry(finding: Finding) -> Accepted:
    try:
        replay = {name: finding.replay[name] for name in ("seed", "program", "calls")}
    except KeyError as error:
        raise UsageError(f"the finding {finding.id} is damaged: it has no {error}") from None
    variable = str(finding.replay.get("subject") or finding.subject).rpartition(":")[2]
    return Accepted(
        finding.id, list(dict.fromkeys([finding.subject, variable])), f"{finding.kind}: {finding.message}",
        finding.source, finding.ir, finding.intermittent, finding.cause.by_appearance(), replay,
    )  # fmt: skip


def accept(findings: Sequence[Finding], path: Path) -> None:
    earlier = read_as(Baseline, path).findings if path.exists() else []
    entries = {entry.id: entry for entry in (*earlier, *map(_entry, findings))}
    try:
        write_atomically(path.resolve(), dumps(Baseline([entries[name] for name in sorted(entries)])))
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from error
