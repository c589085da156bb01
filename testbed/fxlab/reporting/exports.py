"""Results as one table, for a spreadsheet, a paper or a pull request."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fxlab.bench import analysis
from fxlab.bench.results import BenchmarkRun
from fxlab.findings.formats import Report
from fxlab.reporting import overview, text

Cell = str | int | float | None
# A spreadsheet runs a cell that starts with one of these.
_FORMULA = re.compile(r"\s*[=+\-@]")
_MARKDOWN_SPECIAL = re.compile(r"([\\`*_{}\[\]<>|~&$!#])")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    # In braces, since one at the start of a row would be read as an argument of the line break before it.
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    # As they stand, these would turn into curly quotes.
    | {"`": r"\textasciigrave{}", "'": r"\textquotesingle{}", '"': r"\texttt{\char34}"}
)
# pdfLaTeX stops at a character that its default fonts lack.
_NOT_IN_LATEX = re.compile(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿµ…]")
_WIDEST_UNWRAPPED = 50  # characters in a cell of LaTeX that has spaces to break at


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[index], str) for row in self.rows) for index in range(len(self.headings))]

    def for_reading(self) -> "Table":
        """With four significant digits, and without the columns that have nothing to say."""
        kept = [
            i for i, name in enumerate(self.headings) if name in overview.ALWAYS or any(row[i] for row in self.rows)
        ]
        rows = [[float(f"{row[i]:.4g}") if isinstance(row[i], float) else row[i] for i in kept] for row in self.rows]
        return Table([self.headings[index] for index in kept], rows)


def of_check(report: Report) -> Table:
    rows = [
        [
            result.subject,
            result.ir,
            *(count(result) for count in overview.COUNTS.values()),
            result.judged_share if result.elements else None,
            *((result.reached, result.lines) if result.lines else (None, None)),
            text.verdict(result),
            overview.why(result),
            "".join(map(text.headline, result.outside[:1])),
        ]
        for result in overview.ranked(report.subjects)
    ]
    headings = ["Subject", "IR", *overview.COUNTS, "Share judged", "Lines reached", "Lines", "Verdict", "Why"]
    return Table([*headings, "Worst off domain"], rows)


def of_benchmarks(run: BenchmarkRun) -> Table:
    """A ratio is how many times as fast the subject is as that row's contender. Its range goes by the quartiles."""
    ratios = {ratio.other.label.name: ratio for ratio in analysis.ratios(run.measurements)}
    rows: list[list[Cell]] = []
    for row in run.measurements:
        label, timing, ratio = row.label, row.timing, ratios.get(row.label.name)
        times = [1000 * seconds for seconds in (timing.median, timing.q1, timing.q3)]
        against = [ratio.value, ratio.low, ratio.high] if ratio else [None] * 3
        where = [label.comparison, label.where, label.device, label.contender]
        rows.append([*where, *times, timing.rounds, *against, row.peak_bytes, row.note])
    headings = ["Benchmark", "On", "Device", "Contender", "Median (ms)", "Lower quartile", "Upper quartile", "Rounds"]
    headings += ["Ratio", "Ratio from", "Ratio to", "Peak bytes", "Note"]
    for outcome, cases in (("failed", run.failed), ("skipped", run.skipped)):
        rows += [[name, "", "", "", *[None] * 8, f"{outcome}: {why}"] for name, why in cases.items()]
    return Table(headings, rows)


def _cells(row: Sequence[Cell], escape: Callable[[str], str]) -> list[str]:
    def spelled(cell: Cell) -> str:
        if isinstance(cell, str):
            return escape(" ".join(text.printable(cell).split()))
        return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)

    return list(map(spelled, row))


def _csv(table: Table) -> str:
    rows = (table.headings, *table.rows)
    csv.writer(out := io.StringIO(), lineterminator="\n").writerows(
        _cells(row, lambda cell: f"'{cell}" if _FORMULA.match(cell) else cell) for row in rows
    )
    return out.getvalue()


def _markdown(table: Table) -> str:
    table = table.for_reading()
    head, *body = (
        _cells(row, lambda cell: _MARKDOWN_SPECIAL.sub(r"\\\1", cell)) for row in (table.headings, *table.rows)
    )
    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (head, rule, *body))


def _in_latex(cell: str) -> str:
    typable = _NOT_IN_LATEX.sub(lambda match: f"<U+{ord(match[0]):04X}>", cell)
    # Two hyphens would make a dash, and a line could break after a minus sign.
    return re.sub(r"-(?=[-\d])", r"\\mbox{-}", typable.translate(_LATEX))


def _latex(table: Table) -> str:
    table = table.for_reading()
    rows = (_cells(row, _in_latex) for row in (table.headings, *table.rows))
    head, *body = (" & ".join(cells) + r" \\" for cells in rows)
    widths = [
        max(len(str(cell)) * (" " in str(cell)) for cell in column) for column in zip(table.headings, *table.rows)
    ]
    columns = "".join(
        "r" if numeric else "l" if width <= _WIDEST_UNWRAPPED else "p{7cm}"
        for numeric, width in zip(table.numeric, widths)
    )
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )


WRITERS: dict[str, Callable[[Table], str]] = {"csv": _csv, "latex": _latex, "markdown": _markdown}
