"""A run as tables of plain text, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fxlab.bench import analysis
from fxlab.bench.analysis import Ratio, TimeChange
from fxlab.bench.results import BenchmarkRun, Measurement

_TONES = {"met": "good", "faster": "good", "missed": "bad", "slower": "bad", "superlinear": "bad"}
_COLOURS = {"good": "green", "bad": "red", "": ""}


@dataclass(frozen=True)
class ReportTable:
    """A heading that starts with ">" marks a column of numbers. Empty columns are left out."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def columns(self) -> list[tuple[int, str, bool]]:
        """The index and heading of each column to show, and whether it holds numbers."""
        return [
            (index, heading.removeprefix(">"), heading.startswith(">"))
            for index, heading in enumerate(self.headings)
            if any(row[index] for row in self.rows)
        ]

    def tone(self, index: int, cell: str) -> str:
        return _TONES.get(cell, "") if self.headings[index] == "Verdict" else ""


def _figure(value: float) -> str:
    if math.isinf(value):
        return "∞"
    return f"{value:,.{0 if value >= 99.5 else 1 if value >= 9.95 else 2}f}"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    factor, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{_figure(value / factor)} {unit}"


def duration(seconds: float) -> str:
    return _scaled(seconds, [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")])


def memory(size: float | None) -> str:
    return "" if size is None else _scaled(size, [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")])


def _span(ratio: Ratio) -> str:
    enough = min(ratio.subject.timing.rounds, ratio.other.timing.rounds) > 1
    return f"{_figure(ratio.low)} to {_figure(ratio.high)}" if enough else ""


def _place(row: Measurement) -> str:
    return row.label.where + ("" if row.label.device in ("", "cpu") else f", {row.label.device}")


def targets(run: BenchmarkRun) -> ReportTable:
    rows = []
    for ratio in analysis.ratios(run.measurements):
        if ratio.target is not None:
            ours, theirs = ratio.subject, ratio.other
            share = f"{ours.peak_bytes / theirs.peak_bytes:.2f}x" if ours.peak_bytes and theirs.peak_bytes else ""
            what = [ours.label.comparison, _place(ours), theirs.label.contender]
            rows.append([*what, f"{_figure(ratio.value)}x", _span(ratio), f"{ratio.target:g}x", ratio.verdict, share])
    return ReportTable(["Benchmark", "On", "Against", ">As fast", ">Spread", ">Target", "Verdict", ">Our memory"], rows)


def times(measurements: Sequence[Measurement]) -> ReportTable:
    ratios = {ratio.other.label.name: ratio for ratio in analysis.ratios(measurements)}
    rows = []
    for row in measurements:
        timing, ratio = row.timing, ratios.get(row.label.name)
        spread = f"±{(timing.q3 - timing.q1) / 2 / timing.median:.0%}" if timing.rounds > 1 and timing.median else ""
        against = [f"{_figure(ratio.value)}x", _span(ratio)] if ratio else ["", ""]
        time = [duration(timing.median), spread, str(timing.rounds)]
        rows.append([_place(row), row.label.contender, *time, *against, memory(row.peak_bytes), row.note])
    return ReportTable(
        ["On", "Contender", ">Median", ">IQR", ">Rounds", ">Ratio", ">Spread", ">Peak memory", "Note"], rows
    )


def growth(measurements: Sequence[Measurement]) -> ReportTable:
    rows = []
    for series in analysis.growths(measurements):
        smallest, largest = series.rows[0], series.rows[-1]
        powers = ["" if power is None else f"{power:.2f}" for power in (series.time, series.last_step, series.memory)]
        sizes = f"{smallest.label.point:,} to {_place(largest)}"
        rows.append([largest.label.contender, sizes, *powers, "superlinear" if series.superlinear else ""])
    return ReportTable(["Contender", "From", ">Growth exponent", ">Last step", ">Memory", "Verdict"], rows)


def changes(found: Sequence[TimeChange]) -> ReportTable:
    rows = [
        [
            change.after.label.name,
            duration(change.before.timing.median),
            duration(change.after.timing.median),
            f"{change.factor - 1:+.0%}",
            f"{change.noise:.0%}",
            change.verdict,
        ]
        for change in found
    ]
    return ReportTable(["Benchmark", ">Before", ">After", ">Change", ">Noise", "Verdict"], rows)


def trouble(run: BenchmarkRun) -> ReportTable:
    outcomes = {"failed": run.failed, "skipped": run.skipped}
    rows = [[name, outcome, why] for outcome, cases in outcomes.items() for name, why in cases.items()]
    return ReportTable(["Benchmark", "Outcome", "Why"], rows)


def sections(run: BenchmarkRun) -> dict[str, list[Measurement]]:
    return analysis.grouped(run.measurements, lambda row: row.label.title or row.label.comparison)


def show(run: BenchmarkRun, console: Console) -> None:
    for title, rows in sections(run).items():
        _print(console, title, times(rows), hide=("Rounds", "Spread"))
        _print(console, "", growth(rows))
    _print(console, "Targets", targets(run), hide=("Our memory",))
    _print(console, "Not measured", trouble(run))


def _print(console: Console, title: str, table: ReportTable, hide: Sequence[str] = ()) -> None:
    if not table.rows:
        return
    columns = [column for column in table.columns if column[1] not in hide]
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for _, heading, numeric in columns:
        shown.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(row[index], _COLOURS[table.tone(index, row[index])]) for index, _, _ in columns))
    if title:
        console.print(Text(title, "bold"))
    console.print(shown)
    console.print()
