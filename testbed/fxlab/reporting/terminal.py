"""A check in the terminal: its line of progress, and the table that ends it."""

import os
from collections.abc import Callable, Mapping, Sequence
from textwrap import TextWrapper
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fxlab.findings import tally
from fxlab.findings.formats import Report
from fxlab.findings.records import Finding, Result
from fxlab.reporting import overview
from fxlab.reporting.text import MOST_LINES, by_source, grounds, headline, notes, printable, reach, verdict, worst_first

_STYLES = {"ok": "green", "FAILED": "bold red", "skipped": "dim"}
_FEW_SUBJECTS = 20  # with more, each gets one row and no notes
_NARROWEST_WHY, _WIDEST_WHY = 16, 100
_UNBOUNDED = 1000

Counts = Mapping[str, Callable[[Result], int]]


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


def _table(results: Sequence[Result], counts: Counts, room_for_why: int = 0) -> Table:
    figures: dict[str, Callable[[Result], object]] = dict(counts)
    if any(result.lines for result in results):
        figures["Lines"] = lambda result: f"{result.reached}/{result.lines}" if result.lines else ""
    has_ir = any(result.ir for result in results)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ["Subject", *["IR"] * has_ir]:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Verdict", no_wrap=True)
    if room_for_why:
        table.add_column("Why", no_wrap=True, max_width=room_for_why)
    for result in results:
        values = ("" if result.unavailable else figure(result) for figure in figures.values())
        table.add_row(
            *map(Text, map(printable, [result.subject, *[result.ir] * has_ir])),
            *(Text(str(value), "" if value else "dim") for value in values),
            Text(verdict(result), _STYLES.get(verdict(result), "yellow")),
            *[Text(overview.why(result))] * bool(room_for_why),
        )
    return table


def _print_table(console: Console, results: Sequence[Result]) -> None:
    width = console.width
    if not console.is_terminal:
        console.width = _UNBOUNDED

    def room_beside(table: Table) -> int:
        return console.width - console.measure(table, options=console.options.update_width(_UNBOUNDED)).maximum

    fewer = overview.counts_in_use(results, ("Tried", "Fired", "Known", "Off domain", "New"))
    if len(results) > _FEW_SUBJECTS:
        room = min(room_beside(_table(results, fewer)) - 2, _WIDEST_WHY)
        table = _table(results, fewer, room if room >= _NARROWEST_WHY else 0)
    else:
        every = {name: count for name, count in overview.COUNTS.items() if name != "Off domain" or name in fewer}
        if room_beside(table := _table(results, every)) < 0:
            table = _table(results, fewer)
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


def _print_grounds(console: Console, results: Sequence[Result]) -> None:
    _print_list(console, "Not judged", [f"{r.subject}: {note}" for r in results for note in notes(r, 2)])
    entries = []
    for result in results:
        if lines := [*grounds(result), *reach(result, 0 if result.findings else MOST_LINES)]:
            entries.append(f"{result.subject}: " + "\n  ".join(lines))
    _print_list(console, "What the verdicts rest on", entries)
    total = Result("")
    for result in results:
        tally.merge(total, result)
    _print_list(console, "Programs by source", by_source(total))


def _print_findings(console: Console, title: str, findings: Sequence[Finding]) -> None:
    _print_list(console, title, [f"{found.subject}: {headline(found)}\n  {found.path}" for found in findings])


def show(console: Console, report: Report) -> None:
    """The long lists come first, so that the table and the new findings are still on the screen at the end."""
    results = overview.ranked(report.subjects)
    known = [
        f"{name}{'' if entry.in_contract else ' (outside the contract)'}: {entry.cause}"
        for name, entry in sorted(report.run.known.items())
    ]
    _print_list(console, "Known findings", known)
    if len(results) <= _FEW_SUBJECTS:
        _print_grounds(console, results)
    errors = [f"{result.subject}: {error}" for result in results for error in result.errors]
    _print_list(console, "Errors in fxlab itself (index.html has the tracebacks)", errors)
    _print_findings(console, "Outside the domain, so they don't fail the check", overview.off_domain(results))
    if results:
        _print_table(console, results)
    _print_findings(console, "New findings", worst_first(results))
    if len(results) > _FEW_SUBJECTS:
        verdicts = ", ".join(f"{count} {name}" for name, count in overview.verdict_counts(results).items())
        console.print(f"{len(results)} subjects: {verdicts}. index.html says what each verdict rests on.")
