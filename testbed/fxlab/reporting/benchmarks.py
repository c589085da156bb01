"""What `fxlab bench` and `fxlab report` do."""

import tempfile
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from fxlab.bench import results
from fxlab.bench.cases import Benchmark, Scale
from fxlab.errors import UsageError
from fxlab.findings.store import write_atomically
from fxlab.reporting import benchmarks_page, benchmarks_tables
from fxlab.search.options import CheckOptions

_DATA, _PAGE = "benchmarks.json", "benchmarks.html"
# Found near the start of each file that fxlab writes, and so may write again.
_OUR_MARKS = (b'{"written_by": "fxlab bench"', b'<meta name="generator" content="fxlab benchmarks">')


def run_benchmarks(
    subjects: Sequence[Any] = (),
    *,
    out: str | Path,
    ir: str | Callable[..., Any] | None = None,
    device: str = "cpu",
    scale: Scale = "medium",
    console: Console | None = None,
    **options: Any,
) -> results.BenchmarkRun:
    """Benchmark each pass or, with none, ours against PyTorch's. Prints tables and writes JSON and HTML to `out`.

    A subject is a `Subject`, a pass, or a name as on the command line. `options` are more of a check's, such as
    `around`. A case that raises, or whose result differs from eager's, gets no time and is in the run's `failed`.
    """
    if scale not in get_args(Scale):
        raise UsageError(f"unknown scale {scale!r}; choose from {', '.join(get_args(Scale))}")
    checked = CheckOptions(ir, device, **options)
    if not subjects and (checked.around or checked.after or checked.tolerance):
        raise UsageError("--around, --after and --tolerance apply to a pass; name one")
    from fxlab.bench import measure, runner
    from fxlab.judge import devices

    devices.require(device)
    data, page = _claim(Path(out) / _DATA), _claim(Path(out) / _PAGE)
    console = console or Console()
    groups = _groups(subjects, checked, scale)
    run = results.BenchmarkRun(started=datetime.now(UTC).isoformat(), environment=measure.environment("fxlab"))
    columns = MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    try:
        with Progress(*columns, console=console, transient=True, auto_refresh=False) as progress:
            task = progress.add_task("", total=len(groups))
            for done, group in enumerate(groups):
                progress.update(task, completed=done, description=group[0].label.group, refresh=True)
                runner.run_group(group, run)
    finally:  # Ctrl-C keeps what has been measured
        if run.measurements or run.failed or run.skipped:
            _write(data, results.dumps(run))
            _write(page, benchmarks_page.render(run))
            benchmarks_tables.show(run, console)
            console.print(f"Wrote {data} and {page}", markup=False, highlight=False, soft_wrap=True)
    return run


def report_benchmarks(source: str | Path, *, baseline: str | Path | None = None, out: str | Path | None = None) -> Path:
    """Turn pytest-benchmark's JSON into a page, and return its path.

    Of several runs in a folder, the newest is shown, compared with the one before it unless `baseline` is given.
    `out` is the page, if it ends in .html, or else its folder. By default the page goes beside the results.
    """
    source = Path(source)
    *earlier, run = results.load_all(source)
    if baseline is not None:
        earlier = results.load_all(Path(baseline))
    target = Path(out) if out is not None else source if source.is_dir() else source.parent
    page = _claim(target if target.suffix == ".html" else target / _PAGE)
    _write(page, benchmarks_page.render(run, earlier[-1] if earlier else None))
    return page


def _groups(subjects: Sequence[Any], options: CheckOptions, scale: Scale) -> list[list[Benchmark]]:
    from fxlab.bench import user
    from fxlab.bench.comparisons import SYSTEMS

    plans = [plan for subject in subjects for plan in user.plans_of(subject, options)]
    families = [user.comparisons(plan, scale == "small") for plan in plans] or list(SYSTEMS.values())
    comparisons = list(dict.fromkeys(comparison for family in families for comparison in family))
    names = [comparison.name for comparison in comparisons]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two subjects are both called {repeated[0]!r}")
    return [group for comparison in comparisons for group in comparison.cases(scale, options.device)]


def _claim(path: Path) -> Path:
    """Make sure, before any work, that the file can be written and that doing so loses nothing of the user's."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            with path.open("rb") as existing:
                start = existing.read(512)
            if not any(mark in start for mark in _OUR_MARKS):
                raise UsageError(f"{path} exists and fxlab didn't write it; move it or choose another folder")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return path


def _write(path: Path, text: str) -> None:
    try:
        write_atomically(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
