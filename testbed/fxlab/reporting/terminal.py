"""A check in the terminal: its line of progress, and the table that ends it."""

import os
from collections.abc import Callable, Mapping, Sequence
from textwrap import TextWrapper
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fxlab.findings.formats import Report
from fxlab.findings.records import Result
from fxlab.reporting.text import COLUMNS, MOST_LINES, evidence, notes, printable, verdict, worst_first

_STYLES = {"ok": "green", "FAILED": "bold red", "skipped": "dim"}
# For a narrow terminal. Here "Skipped" counts every program that went unjudged, and the notes say why.
_FEWER_COLUMNS = {name: COLUMNS[name] for name in ("Tried", "Fired", "Skipped", "Known", "New")} | {
    "Skipped": lambda result: result.tried - result.judged
}
_UNBOUNDED = 1000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, the status of a counterexample."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())

    def print(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().print(*args, **kwargs)
        except OSError:
            self.on_broken_pipe()


def console() -> Console:
    """It turns quiet if its output is closed or full."""
    return _Console(highlight=False, markup=False, emoji=False)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def status(report: Report) -> str:
    tried, found = sum(r.tried for r in report.subjects), sum(len(r.findings) for r in report.subjects)
    run, counts = report.run, f"{tried:,} program{'s' * (tried != 1)}, {found} new finding{'s' * (found != 1)}"
    return f"{clock(run.elapsed)} of {clock(run.budget)}, {counts}{', finishing' * (run.elapsed > run.budget)}"


def _table(results: Sequence[Result], columns: Mapping[str, Callable[[Result], int]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Subject", overflow="fold")
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Verdict", no_wrap=True)
    for result in results:
        counts = (Text(str(count(result)), "" if count(result) else "dim") for count in columns.values())
        table.add_row(
            Text(printable(result.subject)), *counts, Text(verdict(result), _STYLES.get(verdict(result), "yellow"))
        )
    return table


def _print_table(console: Console, results: Sequence[Result]) -> None:
    table, width = _table(results, COLUMNS), console.width
    if not console.is_terminal:
        console.width = _UNBOUNDED
    elif console.measure(table, options=console.options.update_width(_UNBOUNDED)).maximum > width:
        table = _table(results, _FEWER_COLUMNS)
    console.print(table, "")
    console.width = width


def _print_list(console: Console, title: str, entries: Sequence[str]) -> None:
    if not entries:
        return
    console.print(Text(title, "bold"))
    width = console.width if console.is_terminal else _UNBOUNDED
    # Paths stay whole, so that they can be copied.
    wrapper = TextWrapper(width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    lines = [wrapper.fill(f"  {line}") for entry in entries for line in printable(entry).split("\n")]
    console.print(Text("\n".join(lines) + "\n"), soft_wrap=True)


def show(console: Console, report: Report) -> None:
    """The long lists come first, so that the table and the new findings are still on the screen at the end."""
    results = report.subjects
    known = [
        f"{name}{'' if entry.in_contract else ' (outside the contract)'}: {entry.cause}"
        for name, entry in sorted(report.run.known.items())
    ]
    _print_list(console, "Known findings", known)
    _print_list(console, "Not judged", [f"{r.subject}: {note}" for r in results for note in notes(r, 2)])
    grounds = [(r.subject, lines) for r in results if (lines := evidence(r, 0 if r.findings else MOST_LINES))]
    _print_list(
        console,
        "What the verdicts rest on",
        ["\n  ".join([f"{name}: {first}", *rest]) for name, (first, *rest) in grounds],
    )
    errors = [f"{result.subject}: {error}" for result in results for error in result.errors]
    _print_list(console, "Errors in fxlab itself (index.html has the tracebacks)", errors)
    if results:
        _print_table(console, results)
    new = [f"{f.subject}: {f.kind}: {f.message}\n  {f.path}" for f in worst_first(results)]
    _print_list(console, "New findings", new)
