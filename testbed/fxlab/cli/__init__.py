"""The `fxlab` command. Torch loads only once the call is known to make sense."""

import inspect
import io
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from fxlab.cli import keeping
from fxlab.cli.check import DEFAULT_BUDGET, SECONDS_A_PASS, run_check, status_of
from fxlab.cli.host import host
from fxlab.cli.report import FORMATS, formatted, run_report
from fxlab.contract import FLAGS
from fxlab.errors import UsageError, first_line
from fxlab.findings import baseline as baselines
from fxlab.findings.formats import Report, read_as
from fxlab.findings.records import Finding
from fxlab.findings.store import Store, unless_left_empty
from fxlab.irs.table import IRS
from fxlab.reporting.text import printable
from fxlab.run.job import DEFAULT_MEMORY, DEFAULT_TIMEOUT, MAX_JOBS, Job
from fxlab.search.options import CheckOptions, seconds
from fxlab.search.surroundings import unheard
from fxlab.subjects.names import BUILTIN_SUBJECTS
from fxlab.subjects.roles import ROLES

app = typer.Typer(
    help="Finds programs on which a PyTorch graph pass differs from eager.\n\n"
    "Exit status: 0 nothing new, 1 counterexample, 2 wrong call or broken set-up, 3 inconclusive, 130 stopped early.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_DEFAULT_OUT = Path("fxlab-report")
_SIZES = ("small", "medium", "full")
Subjects = Annotated[
    list[str] | None,
    typer.Argument(
        help="A built-in name, package.module:name or path/to/file.py:name. With no :name, every pass there.",
        metavar="[SUBJECT]...",
    ),
]
Ir = Annotated[
    str | None,
    typer.Option(help=f"{', '.join(IRS)}, or FILE:NAME of a capture step. [default: its host's, or a guess]"),
]
Device = Annotated[str | None, typer.Option(help="cpu or cuda. [default: cpu]")]
BaselineFile = Annotated[
    Path | None,
    typer.Option(help=f"The folder of accepted findings. [default: {baselines.NAME}, here or in a folder above]"),
]
Reason = Annotated[str, typer.Option(help="Why the findings are accepted, such as a ticket.", show_default=False)]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 4)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [])}


def _with_flags(*names: str) -> Callable[[Any], Any]:
    """Has a command take these options of the contract, in place of its `**contract`."""

    def decorate(command: Any) -> Any:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name in names:
            kind, text, metavar = FLAGS[name]
            annotation = Annotated[kind | None, typer.Option(help=text, metavar=metavar)]  # type: ignore[valid-type]
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
            command.__annotations__[name] = annotation
        command.__signature__ = inspect.Signature(parameters)
        return command

    return decorate


def _record_of(finding: Path) -> Path:
    return finding.with_suffix(".json") if finding.suffix == ".py" else finding


@app.command()
@_with_flags(*FLAGS)
def check(
    subjects: Subjects = None,
    ir: Ir = None,
    device: Device = None,
    budget: Annotated[
        str | None,
        typer.Option(help=f"How long to run: 60, 5m, 8h. [default: {DEFAULT_BUDGET:g}, or {SECONDS_A_PASS:g} a pass]"),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same programs. [default: 0]")] = None,
    jobs: Annotated[int | None, typer.Option(help="Programs to run at once. [default: one a core, at most 4]")] = None,
    out: Out = _DEFAULT_OUT,
    role: Annotated[
        str | None, typer.Option(help=f"What the subjects are: {', '.join(ROLES)}. [default: pass]")
    ] = None,
    around: Annotated[str | None, typer.Option(help="Vary this (module, args).", metavar="FILE:NAME")] = None,
    without: Annotated[list[str] | None, typer.Option(help="Turn off a source of programs.", metavar="NAME")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on with the run in --out.")] = False,
    scheduler: Annotated[str | None, typer.Option(help="Run on this Dask cluster.", metavar="ADDRESS")] = None,
    timeout: Annotated[
        str | None, typer.Option(help=f"Time limit for one program. [default: {DEFAULT_TIMEOUT:g}]")
    ] = None,
    memory: Annotated[
        int | None, typer.Option(help=f"Memory limit for one program, in MB. [default: {DEFAULT_MEMORY}]")
    ] = None,
    min_fired: Annotated[
        int | None, typer.Option(help="Programs on which each subject must fire, for it to pass. [default: 1]")
    ] = None,
    baseline: BaselineFile = None,
    accepting: Annotated[
        bool, typer.Option("--accept", help="Check with new seeds until no new cause turns up, and accept each.")
    ] = False,
    reason: Reason = "",
    pruning: Annotated[bool, typer.Option("--prune", help="Remove the accepted findings that no longer show.")] = False,
    junit: Annotated[bool, typer.Option("--junit", help="Also write junit.xml in --out, for a CI system.")] = False,
    list_subjects: Annotated[bool, typer.Option("--list", help="List the built-in subjects.")] = False,
    **contract: Any,
) -> None:
    """Check subjects against eager.

    With none: the five systems, fxlab's and PyTorch's.
    """
    if list_subjects:
        print("\n".join(BUILTIN_SUBJECTS))
        return
    if jobs is not None and scheduler:
        raise UsageError("--jobs has no effect with --scheduler, where each Dask worker is one job")
    if resume and (accepting or pruning):
        raise UsageError("--accept and --prune start a new run, so they can't be given with --resume")
    if reason and not accepting:
        raise UsageError("--reason has no effect without --accept")
    jobs = _default_jobs() if jobs is None else jobs
    if not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"--jobs must be from 1 to {MAX_JOBS}; got {jobs}")
    contract["dtypes"] = contract["dtypes"] and ",".join(contract["dtypes"]).split(",")  # as reports store them
    options = _given(subjects=subjects, ir=ir, device=device, around=around, seed=seed, role=role, without=without)
    options |= _given(**contract)
    limits = _given(
        budget=None if budget is None else seconds(budget, "--budget"),
        timeout=None if timeout is None else seconds(timeout, "--timeout"),
        memory=memory,
        min_fired=min_fired,
        baseline=None if baseline is None else str(baseline),
    )
    store = Store(out, ("junit.xml",) * junit)

    def run(later: int) -> Report:
        seeded = options | {"seed": (seed or 0) + later} if later else options
        return run_check(seeded, limits, store, resume=resume, jobs=jobs, scheduler=scheduler)

    folder = baselines.location(baseline)
    done = keeping.accept_until_quiet(run, folder, reason) if accepting else run(0)
    if pruning:
        keeping.prune(done, folder)
    raise typer.Exit(status_of(done))


@app.command()
def replay(
    finding: Annotated[Path, typer.Argument(help="A finding's .json or .py file.")],
    subject: Annotated[str | None, typer.Option(help="Try it on this subject instead.")] = None,
) -> None:
    """Run one stored finding again.

    A finding holds code, and this runs it: replay only what you trust.
    """
    stored = read_as(Finding, path := _record_of(finding))
    from fxlab.cli.replay import run_replay

    raise typer.Exit(run_replay(stored, path, subject))


@app.command()
def accept(
    findings: Annotated[list[Path], typer.Argument(help="A finding's .json or .py file.", metavar="FINDING...")],
    baseline: BaselineFile = None,
    reason: Reason = "",
) -> None:
    """Keep findings in a baseline that you can commit.

    Later checks, under pytest too, count them, search past them, and say when one no longer shows.
    """
    stored, folder = [read_as(Finding, _record_of(finding)) for finding in findings], baselines.location(baseline)
    keeping.accept(stored, folder, reason)
    keeping.ask_for_reasons(folder)


@app.command()
@_with_flags("after", "tolerance")
def bench(
    subjects: Subjects = None,
    ir: Ir = None,
    device: Device = None,
    size: Annotated[str, typer.Option(help="small, medium or full.")] = "medium",
    around: Annotated[str | None, typer.Option(help="Time it on this (module, args).", metavar="FILE:NAME")] = None,
    out: Out = _DEFAULT_OUT,
    **contract: Any,
) -> None:
    """Measure what subjects cost.

    With none: fxlab's five systems against PyTorch's.
    """
    options: dict[str, Any] = {"ir": ir, "device": device or "cpu", "around": around} | _given(**contract)
    job = Job(tuple(subjects or ()), CheckOptions(**options))
    job.require_files()
    if size not in _SIZES:
        raise UsageError(f"unknown size {size!r}; choose from {', '.join(_SIZES)}")
    from fxlab.reporting.benchmarks import run_benchmarks

    with unless_left_empty(out):
        run = run_benchmarks(job.subjects, out=out, scale=size, **options)  # type: ignore[arg-type]
    raise typer.Exit(1 if run.failed else 0)


@app.command()
def report(
    source: Annotated[Path, typer.Argument(help="A folder, or one JSON file.", metavar="DIR")],
    baseline: Annotated[Path | None, typer.Option(help="Benchmark results to compare with.")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the page. [default: beside the results]")] = None,
    form: Annotated[
        str | None, typer.Option("--format", help=f"Print the results as {', '.join(FORMATS)}, and make no page.")
    ] = None,
) -> None:
    """Show stored results and make their HTML page.

    It takes a check's report, one finding, or pytest-benchmark's JSON, and runs no stored code.
    """
    if form is None:
        run_report(source, baseline, out)
    elif baseline or out:
        raise UsageError("--format prints to the standard output, and takes neither --out nor --baseline")
    else:
        print(formatted(source, form), end="")


app.command()(host)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_: printable(f"fxlab: {message}\n")  # type: ignore[assignment]
    try:
        with unheard():
            app()
    except UsageError as error:
        print(f"fxlab: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        with tempfile.NamedTemporaryFile("w", prefix="fxlab-error-", suffix=".txt", delete=False) as file:
            traceback.print_exc(file=file)
        print(printable(f"fxlab: an error in fxlab itself ({first_line(error)}); see {file.name}"), file=sys.stderr)
        # Python's own status would be 1, which means a counterexample.
        sys.exit(2)
