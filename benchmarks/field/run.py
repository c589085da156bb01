"""Runs `fxlab check` on each project, and leaves its report in a folder of its own.

python -m benchmarks.field.run [--seconds 30] [PROJECT]...
"""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.field.projects import PROJECTS
from fxlab.run.job import Job
from fxlab.run.plans import plans
from fxlab.search import seeds
from fxlab.search.options import CheckOptions

_USAGE_ERROR = 2
_HANG_SECONDS = 8  # confirming and shrinking a hang takes six times this, out of the whole project's budget


def command_for(project, seconds, seed, jobs):
    built = sum(not plan.skipped for plan in plans(Job(project.subjects, CheckOptions())))
    budget = seconds * project.weight * built / jobs
    limits = ["--budget", f"{budget:g}", "--timeout", str(_HANG_SECONDS * project.weight)]
    return ["check", *project.subjects, *limits, "--seed", str(seed), "--jobs", str(jobs)]


def store_seeds(project, scratch):
    """Some of those tests fail or can't be imported, for want of an SDK or a simulator. The others still give seeds."""
    scratch.mkdir(parents=True, exist_ok=True)
    (scratch / "pytest.ini").touch()  # so that fxlab's own configuration doesn't apply
    watched = [f"--fxlab-watch={subject}" for subject in project.subjects]
    options = ["-q", "--tb=no", "--disable-warnings", "--continue-on-collection-errors", "--fxlab-seeds-only"]
    options += ["-c", "pytest.ini", "--import-mode=importlib", "-o", "consider_namespace_packages=true"]
    tests = map(distribution(project.distribution).locate_file, project.tests)
    command = ["-m", "pytest", "-p", "benchmarks.field.shipped_tests", *options, *watched, *tests]
    paths = {"FXLAB_DIR": str(seeds.store_folder()), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([sys.executable, *command], cwd=scratch, env=os.environ | paths)


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PROJECTS)}; all by default.")] = None,
    seconds: Annotated[float, typer.Option(help="For each pass.")] = 30,
    seed: int = 0,
    jobs: int = 1,
    seeded: Annotated[bool, typer.Option(help="First store seeds from the tests that each wheel ships.")] = True,
    out: Path = Path("reports/latest/field"),
):
    if unknown := set(names or ()) - PROJECTS.keys():
        raise typer.BadParameter(f"there is no project {unknown.pop()}; choose from {', '.join(PROJECTS)}")
    for name in names or PROJECTS:
        if seeded and PROJECTS[name].tests:
            store_seeds(PROJECTS[name], out / f"{name}-tests")
        command = command_for(PROJECTS[name], seconds, seed, jobs)
        print("fxlab", *command, flush=True)
        # Findings are what the sweep is for, so only a command that couldn't run ends it.
        if (
            subprocess.run([sys.executable, "-m", "fxlab.cli", *command, "--out", out / name]).returncode
            == _USAGE_ERROR
        ):
            raise typer.Exit(_USAGE_ERROR)


if __name__ == "__main__":
    typer.run(main)
