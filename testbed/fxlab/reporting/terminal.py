"""A check in the terminal: its line of progress, and the table that ends it."""

from collections.abc import Callable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fxlab.engine.formats import Report
from fxlab.engine.results import Result
from fxlab.reporting.text import COLUMNS, notes, printable, verdict

_STYLES = {"ok": "green", "FAILED": "bold red", "inconclusive": "yellow", "skipped": "dim"}
# For a narrow terminal. Here "Skipped" counts every program that went unjudged, and the notes say why.
_FEWER_COLUMNS = {name: COLUMNS[name] for name in ("Tried", "Fired", "Skipped", "Known", "New")} | {
    "Skipped": lambda result: result.tried - result.judged
}
_UNBOUNDED = 1000


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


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
        table.add_row(Text(printable(result.subject)), *counts, Text(verdict(result), _STYLES[verdict(result)]))
    return table


def _print_table(console: Console, results: Sequence[Result]) -> None:
    table, width = _table(results, COLUMNS), console.width
    if not console.is_terminal:
        console.width = _UNBOUNDED
    elif console.measure(table, options=console.options.update_width(_UNBOUNDED)).maximum > width:
        table = _table(results, _FEWER_COLUMNS)
    console.print(table, "")
    console.width = width


def show(console: Console, report: Report) -> None:
    results = report.subjects
    if results:
        _print_table(console, results)
    sections = {
        "Not judged": [f"{result.subject}: {note}" for result in results for note in notes(result, 2)],
        "Errors in fxlab itself (index.html has the tracebacks)": [
            f"{result.subject}: {error}" for result in results for error in result.errors
        ],
        "Known findings": [
            f"{name}{'' if known.in_contract else ' (outside the contract)'}: {known.cause}"
            for name, known in report.run.known.items()
        ],
        "New findings": [f"{f.subject}: {f.kind}: {f.message}\n    {f.path}" for r in results for f in r.findings],
    }
    for title, lines in sections.items():
        if lines:
            console.print(Text(title, "bold"))
            console.print(Text(printable("".join(f"  {line}\n" for line in lines))), soft_wrap=True)
