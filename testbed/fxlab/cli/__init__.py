"""The `fxlab` command. Torch loads only once the call is known to make sense."""

import os
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

from fxlab.engine.job import DEFAULT_MEMORY, DEFAULT_TIMEOUT, MAX_JOBS, Job, isolation_for, seconds
from fxlab.engine.store import Store, read_finding, read_report
from fxlab.errors import UsageError
from fxlab.subjects.names import BUILTIN_SUBJECTS, DEFAULT_SUBJECTS, IRS

app = typer.Typer(
    help="Finds programs on which a PyTorch graph pass differs from eager.\n\n"
    "Exit status: 0 nothing new, 1 counterexample, 2 wrong call or broken set-up, 3 inconclusive.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_DEFAULT_OUT = Path("fxlab-report")
Subjects = Annotated[
    list[str] | None,
    typer.Argument(help="A built-in name, package.module:name or path/to/file.py:name.", metavar="[SUBJECT]..."),
]
Ir = Annotated[str | None, typer.Option(help=f"{', '.join(IRS)}, or FILE:NAME of a capture step. [default: export]")]
Device = Annotated[str, typer.Option(help="cpu or cuda.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 4)


@app.command()
def check(
    subjects: Subjects = None,
    ir: Ir = None,
    device: Device = "cpu",
    budget: Annotated[str | None, typer.Option(help="How long to run: 60, 5m, 8h. [default: 60]")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same programs. [default: 0]")] = None,
    jobs: Annotated[int | None, typer.Option(help="Processes to run. [default: one a core, at most 4]")] = None,
    out: Out = _DEFAULT_OUT,
    allow: Annotated[list[str] | None, typer.Option(help="Waive a default oracle.", metavar="NAME")] = None,
    also: Annotated[list[str] | None, typer.Option(help="Add an optional oracle.", metavar="NAME")] = None,
    around: Annotated[str | None, typer.Option(help="Vary this (module, args).", metavar="FILE:NAME")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on with the run in --out.")] = False,
    scheduler: Annotated[str | None, typer.Option(help="Run on this Dask cluster.", metavar="ADDRESS")] = None,
    timeout: Annotated[str, typer.Option(help="Time limit for one program.")] = f"{DEFAULT_TIMEOUT:g}",
    memory: Annotated[int, typer.Option(help="Memory limit for one program, in MB.")] = DEFAULT_MEMORY,
    list_subjects: Annotated[bool, typer.Option("--list", help="List the built-in subjects.")] = False,
) -> None:
    """Check subjects against eager. With none: the five systems, fxlab's and PyTorch's."""
    if list_subjects:
        print("\n".join(BUILTIN_SUBJECTS))
        return
    jobs = _default_jobs() if jobs is None else jobs
    if not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"--jobs must be from 1 to {MAX_JOBS}; got {jobs}")
    limit = None if budget is None else seconds(budget)
    given = {"subjects": subjects or [], "ir": ir, "device": device, "allow": allow or [], "also": also or []}
    options: dict[str, Any] = given | {"around": around, "seed": seed}
    previous = read_report(out / "report.json") if resume else None
    if previous:
        options, limit = _resumed(options, previous[0]["options"]), limit or previous[0]["budget"]
    options["seed"] = options["seed"] or 0
    job = Job(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}  # type: ignore[arg-type]
        | {"subjects": tuple(options["subjects"]) or DEFAULT_SUBJECTS},
        real_models=True,
        isolation=isolation_for(options["device"], scheduler),
        timeout=seconds(timeout, "--timeout"),
        memory=memory,
    )
    store = Store(out)
    with store.claimed():
        from fxlab.cli.check import run_check

        raise typer.Exit(run_check(job, options, limit or 60.0, store, previous, jobs, scheduler))


def _resumed(given: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    for name, value in given.items():
        if value not in (None, [], "cpu") and value != stored.get(name):
            raise UsageError(f"can't resume with {name} {value}: the stored run has {stored.get(name)}")
    return {name: stored.get(name, value) for name, value in given.items()}


@app.command()
def replay(
    finding: Annotated[Path, typer.Argument(help="A finding's .json or .py file.")],
    subject: Annotated[str | None, typer.Option(help="Try it on this subject instead.")] = None,
) -> None:
    """Run one stored finding again."""
    stored = read_finding(finding if finding.suffix == ".json" else finding.with_name(f"{finding.stem}.json"))
    from fxlab.cli.replay import run_replay

    raise typer.Exit(run_replay(stored, subject))


@app.command()
def bench(
    subjects: Subjects = None,
    ir: Ir = None,
    device: Device = "cpu",
    size: Annotated[str, typer.Option(help="small, medium or full.")] = "medium",
    out: Out = _DEFAULT_OUT,
) -> None:
    """Measure what subjects cost. With none: fxlab's five systems against PyTorch's."""
    Job(tuple(subjects or ()), ir, device)
    from fxlab.reporting.benchmarks import run_benchmarks
    from fxlab.subjects.loading import load_object

    route = load_object(ir) if ir and ":" in ir else ir
    run = run_benchmarks(subjects or (), out=out, ir=route, device=device, scale=size)  # type: ignore[arg-type]
    raise typer.Exit(1 if run.failed else 0)


@app.command()
def report(
    source: Annotated[Path, typer.Argument(help="A folder, or one JSON file.", metavar="DIR")],
    baseline: Annotated[Path | None, typer.Option(help="Benchmark results to compare with.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where the page goes. [default: beside the results]")] = None,
) -> None:
    """Make the HTML page for stored results: a check's, or pytest-benchmark's JSON."""
    from fxlab.reporting import benchmarks, page

    stored = source / "report.json" if source.is_dir() else source
    has_check = stored.name == "report.json" and stored.exists()
    if has_check:
        text, store = page.render(*read_report(stored)), Store(out or stored.parent)
        with store.claimed():
            store.save("index.html", text)
        print(f"Wrote {store.folder / 'index.html'}")
    try:
        print(f"Wrote {benchmarks.report_benchmarks(source, baseline=baseline, out=out)}")
    except benchmarks.NoBenchmarks:
        if not has_check:
            raise


def main() -> None:
    try:
        app()
    except UsageError as error:
        print(f"fxlab: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        # Python's own status would be 1, which means a counterexample.
        traceback.print_exc()
        sys.exit(2)
