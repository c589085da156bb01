"""For a script that answers one question: its command line, a progress bar, and saving its data and a plot."""

import argparse
import json
import math
import platform
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import hypothesis
from matplotlib.figure import Figure
from rich import box, progress
from rich.console import Console
from rich.table import Table

__all__ = ["Experiment", "Row", "from_command_line", "new_plot"]

FORMAT_VERSION = 1
Item = TypeVar("Item")
Row = dict[str, str | int | float]


class _TimeIsUp(BaseException):
    """Hypothesis would take an `Exception` for a failure, and shrink it."""


@dataclass(frozen=True)
class Experiment:
    name: str
    seed: int
    budget: float  # seconds
    out: Path

    @contextmanager
    def progress(self, total: float) -> Iterator[Callable[[float, str], None]]:
        """Gives a function that takes how much of `total` is done, and what is in hand."""
        console = Console(stderr=True, markup=False, highlight=False)
        columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TextColumn("{task.description}")
        # No refresh thread, which would disturb timings.
        with progress.Progress(*columns, console=console, auto_refresh=False, disable=not console.is_terminal) as bar:
            task, logged = bar.add_task("", total=total), -1

            def advance(done: float, what: str) -> None:
                nonlocal logged
                bar.update(task, completed=done, description=what, refresh=True)
                if not console.is_terminal and (tenths := min(int(10 * done / total), 10)) > logged:
                    logged = tenths
                    console.print(f"{tenths / 10:4.0%} {what}")

            yield advance

    def each(self, items: Sequence[Item], describe: Callable[[Item], str] = str) -> Iterator[Item]:
        """The items in turn, under a progress bar."""
        with self.progress(len(items)) as advance:
            for done, item in enumerate(items):
                advance(done, describe(item))
                yield item

    def sample(self, strategy: hypothesis.strategies.SearchStrategy[Item], visit: Callable[[Item], str]) -> None:
        """Visits values of the strategy until the budget is spent. `visit` returns what to show beside the bar."""
        start = time.monotonic()

        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=10**9,
            deadline=None,
            database=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(strategy)
        def draw(value: Item) -> None:
            what = visit(value)
            advance(spent := time.monotonic() - start, what)
            if spent >= self.budget:
                raise _TimeIsUp

        with self.progress(self.budget) as advance, warnings.catch_warnings(action="ignore"), suppress(_TimeIsUp):
            draw()

    def save(self, rows: Sequence[Row], figure: Figure) -> None:
        """Prints the rows, and writes them to NAME.json and the plot to NAME.png."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading, cell in rows[0].items():
            table.add_column(heading, justify="left" if isinstance(cell, str) else "right")
        for row in rows:
            table.add_row(*(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row.values()))
        console = Console(markup=False, highlight=False)
        console.print(table)

        versions = {"fxlab": version("fxlab"), "torch": version("torch"), "python": platform.python_version()}
        record = {"format": "fxlab-experiment", "format_version": FORMAT_VERSION, "name": self.name}
        record |= {"seed": self.seed, "budget": self.budget, "versions": versions, "rows": rows}
        data, plot = self.out / f"{self.name}.json", self.out / f"{self.name}.png"
        data.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
        figure.savefig(plot, dpi=200)
        console.print(f"Wrote {data} and {plot}", soft_wrap=True)


def new_plot(columns: int = 1) -> tuple[Figure, Any]:
    """A figure and its axes, or a row of them."""
    figure = Figure(figsize=(2 + 4 * columns, 3.6), layout="constrained")
    axes = figure.subplots(1, columns)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def from_command_line(script: str, question: str | None, budget: float, argv: Sequence[str] | None) -> Experiment:
    """`script` is the experiment's `__file__`, and `budget` its default seconds."""
    parser = argparse.ArgumentParser(Path(script).name, description=question)
    parser.add_argument("--seed", type=int, default=0, help="decides what is tried (default: %(default)s)")
    parser.add_argument("--budget", type=float, default=budget, help="in seconds (default: %(default)s)")
    parser.add_argument(
        "--out", type=Path, default=Path("reports/latest"), help="for the data and the plot (default: %(default)s)"
    )
    given = parser.parse_args(argv)
    if not 0 < given.budget < math.inf:
        parser.error(f"--budget must be a positive number of seconds; got {given.budget:g}")
    try:
        given.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"can't write to {given.out}: {error.strerror}")
    return Experiment(Path(script).stem, given.seed, given.budget, given.out)
