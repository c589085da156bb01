"""`fxlab report`: stored results in the terminal and as a page. It needs no torch, and runs no stored code."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from fxlab.bench import results
from fxlab.errors import UsageError
from fxlab.findings import baseline as baselines
from fxlab.findings import formats
from fxlab.findings.records import Finding
from fxlab.findings.store import Store
from fxlab.reporting import exports, junit, page, terminal
from fxlab.reporting.text import describe, printable

FORMATS = (*exports.WRITERS, "junit")
_MOST_NAMES = 30


def _stored_in(source: Path) -> tuple[Path, Any]:
    """The file to read, and its record. There is none if the source has only benchmarks."""
    path = source / "report.json" if source.is_dir() else source
    return path, formats.read(path) if path.exists() or path == source else None


def show(console: Console, report: formats.Report) -> None:
    """A check's table, after what it left out and before what it couldn't import."""
    lines = ["Left out. To check one of these, name it as MODULE:NAME"] * bool(report.run.left_out)
    for reason, names in report.run.left_out.items():
        rest = f", and {len(names) - _MOST_NAMES} more in report.json" * (len(names) > _MOST_NAMES)
        lines.append(f"  {reason}: {', '.join(names[:_MOST_NAMES])}{rest}")
    if lines:
        console.print(printable("\n".join(lines)) + "\n", soft_wrap=True)
    terminal.show(console, report)
    if reasons := {each.unavailable: None for each in report.subjects if each.subject in report.run.not_imported}:
        console.print(printable("\n  ".join(["The check is incomplete:", *map(str, reasons)])), soft_wrap=True)


def _list(entries: Sequence[formats.Accepted]) -> None:
    for entry in entries:
        subject = entry.subject or ", ".join(entry.names)
        print(printable(f"{entry.id}: {entry.failure}\n  in {subject}; {entry.reason or 'no reason is given'}"))


def _show(stored: formats.Report | Finding, store: Store) -> None:
    console = terminal.console()
    if isinstance(stored, Finding):
        console.print(describe(stored), soft_wrap=True)
        return
    show(console, stored)
    # No lock: the page is replaced whole, and a run in progress is worth looking at.
    with store.writing():
        store.save("index.html", page.render(stored))
    console.print(f"Wrote {store.folder / 'index.html'}", soft_wrap=True)


def run_report(source: Path, baseline: Path | None, out: Path | None) -> None:
    path, stored = (source, None) if baselines.is_baseline(source) else _stored_in(source)
    if baselines.is_baseline(source) or isinstance(stored, formats.BaselineFile):
        _list(baselines.accepted_findings(source))
        return
    if isinstance(stored, formats.Accepted):
        _list([replace(stored, id=path.stem)])
        return
    if stored is not None:
        _show(stored, Store(out or path.parent))
        if path == source or not (baseline or (source / "benchmarks.json").exists()):
            return
    from fxlab.reporting.benchmarks import report_benchmarks

    measured = source if stored is None else source / "benchmarks.json"
    print(f"Wrote {report_benchmarks(measured, baseline=baseline, out=out)}")


def formatted(source: Path, form: str) -> str:
    """A folder that has both a check and benchmarks gives the check's."""
    if form not in FORMATS:
        raise UsageError(f"unknown format {form!r}; choose from {', '.join(FORMATS)}")
    _, stored = _stored_in(source)
    if isinstance(stored, formats.Report):
        return junit.render(stored) if form == "junit" else exports.WRITERS[form](exports.of_check(stored))
    if stored is not None or form == "junit":
        raise UsageError(
            f"--format {form} takes the results of a check{' or a benchmark' * (form != 'junit')}, which {source} isn't"
        )
    return exports.WRITERS[form](exports.of_benchmarks(results.load_all(source)[-1]))
