"""A run as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Callable, Sequence
from importlib.resources import files

import jinja2

from fxlab.bench import analysis
from fxlab.bench.results import BenchmarkRun, Measurement
from fxlab.reporting import benchmarks_tables as tables

# Told apart by shape as well as colour. The first is the subject's.
_STYLES = [("#0b66c3", "o"), ("#d1600a", "s"), ("#7a4fa3", "^"), ("#6b7280", "D"), ("#12805c", "v")]

_Values = Callable[[Measurement], tuple[float, float, float]]  # low, middle, high


def render(run: BenchmarkRun, baseline: BenchmarkRun | None = None) -> str:
    source = (files("fxlab.reporting") / "templates" / "benchmarks.html.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    difference = analysis.difference(baseline, run) if baseline else None
    changes = sorted(difference.changes, key=lambda change: -change.factor) if difference else []
    return environment.from_string(source).render(
        run=run,
        baseline=baseline,
        difference=difference,
        flagged=tables.changes([change for change in changes if change.verdict in ("slower", "faster")]),
        unflagged=tables.changes([change for change in changes if change.verdict not in ("slower", "faster")]),
        targets=tables.targets(run),
        trouble=tables.trouble(run),
        sections=[
            {
                "title": title,
                "plots": _plots(rows),
                "times": tables.times(rows),
                "growth": tables.growth(rows),
                "added": any(row.label.role == "control" for row in rows),
            }
            for title, rows in tables.sections(run).items()
        ],
    )


def _plots(rows: Sequence[Measurement]) -> dict[str, str]:
    """Each plot's title and its image as a data URI."""
    series = [growth.rows for growth in analysis.growths(rows)]
    quantities: dict[str, tuple[_Values, Callable[[float], str]]] = {
        "Time": (lambda row: (row.timing.q1, row.timing.median, row.timing.q3), tables.duration),
        "Peak memory": (lambda row: (peak := row.peak_bytes or 0, peak, peak), tables.memory),
    }
    plots = {}
    for title, (values, describe) in quantities.items():
        known = ([row for row in line if values(row)[1] > 0] for line in series)
        if lines := [line for line in known if len(line) > 1]:
            plots[title] = _plot(title, lines, values, describe)
    return plots


def _plot(title: str, series: Sequence[Sequence[Measurement]], values: _Values, describe: Callable[..., str]) -> str:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    settings = {"svg.fonttype": "none", "svg.hashsalt": "fxlab", "text.parse_math": False, "font.size": 10}
    with matplotlib.rc_context(settings):
        figure = Figure(figsize=(5.4, 3.2))
        axes = figure.add_axes((0.15, 0.15, 0.81, 0.75), xscale="log", yscale="log")
        several_devices = len({line[0].label.device for line in series}) > 1
        handles, names = [], []
        for index, line in enumerate(series):
            colour, marker = _STYLES[index % len(_STYLES)]
            sizes, (low, middle, high) = list(map(analysis.size, line)), zip(*map(values, line))
            handles += axes.plot(sizes, middle, color=colour, marker=marker, markersize=5)
            axes.fill_between(sizes, low, high, color=colour, alpha=0.18, linewidth=0)
            names.append(line[0].label.contender + (f", {line[0].label.device}" if several_devices else ""))
        sizes, start = list(map(analysis.size, series[0])), values(series[0][0])[1]
        handles += axes.plot(sizes, [start * size / sizes[0] for size in sizes], color="#999", linestyle=":")
        axes.legend(handles, [*names, "linear"], frameon=False, loc="upper left")

        ticks = sorted({analysis.size(row) for line in series for row in line})
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.set_xticks([], minor=True)
        bottom, top = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 100 * bottom else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: describe(value)))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel(series[0][0].label.unit)
        axes.set_title(title, loc="left")
        axes.grid(color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
