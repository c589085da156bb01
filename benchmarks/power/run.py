"""Measures how quickly `check_pass` catches each faulty pass, and that it leaves each twin alone.

    python -m benchmarks.power.run --out reports/power.json

Each check gets a forked process, an empty store of findings and default settings. Its clock is the process's CPU
time, so a figure means seconds of one core, also on a busy machine. It covers the first capture, the search,
the shrinking and the trial run of the reproducer, but not importing torch.
"""

import multiprocessing
import statistics
from typing import Annotated

import typer

from benchmarks.checking import (
    CpuClock,
    Part,
    Reproducers,
    check_afresh,
    load_before_forking,
    part_of,
    seconds_checking_scripts,
    write_no_reproducers,
)
from benchmarks.power.catalogue import MUTANTS
from benchmarks.rows import Out, Rows
from fxlab.oracles.mismatch import Severity


def measure(task):
    index, side, seed, budget = task
    mutant, clock = MUTANTS[index], CpuClock()
    # After a mild finding check_pass would use its whole budget, looking for a worse one.
    result = check_afresh(getattr(mutant, side), clock, Severity.UNTIDY, ir=mutant.ir, seed=seed, budget=budget)
    checking_scripts = seconds_checking_scripts()
    first = result.findings[0] if result.findings else None
    return {
        "name": mutant.name,
        "category": mutant.category,
        "side": side,
        "seconds": round(clock() + checking_scripts, 1),
        "seconds_checking_scripts": round(checking_scripts, 1),
        "tried": result.tried,
        "fired": result.fired,
        "judged_share": round(result.judged_share, 4),
        "sketched": result.sketched,
        "findings": len(result.findings),
        "kind": first and first.kind,
        "caveats": [finding.caveat for finding in result.findings if finding.caveat],
        "intermittent": sum(bool(finding.intermittent) for finding in result.findings),
        "operators": first and first.operators,
        "stages": {stage: round(spent, 2) for stage, spent in result.seconds.items()},
        "script": first.script if first and side == "twin" else None,
    }


def summarise(rows):
    faulty = [row for row in rows if row["side"] == "faulty"]
    caught = [row for row in faulty if row["findings"] and row["seconds"] <= 60]
    if caught:
        median = statistics.median(row["seconds"] if row in caught else float("inf") for row in faulty)
        operators = statistics.median(row["operators"] for row in caught)
        print(f"faulty: {len(caught)} of {len(faulty)} caught, median {median:.1f} s, {operators:g} operators")
    twins = [row for row in rows if row["side"] == "twin"]
    if twins:
        alarms, fired = sum(bool(row["findings"]) for row in twins), sum(row["fired"] for row in twins)
        silent = sum(not row["fired"] for row in twins)
        print(f"twins: {alarms} of {len(twins)} raised an alarm, in {fired} firings; {silent} never fired")


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Passes or categories.")] = None,
    sides: str = "faulty,twin",
    seed: int = 0,
    budget: float = 60,
    jobs: int = 1,
    part: Part = "1/1",
    reproducers: Reproducers = True,
    out: Out = None,
):
    chosen = [index for index, mutant in enumerate(MUTANTS) if not names or {mutant.name, mutant.category} & set(names)]
    rows = Rows(out, "checks", seed=seed, budget=budget)
    checks = [(index, side) for side in sides.split(",") for index in part_of(chosen, part)]
    tasks = [(index, side, seed, budget) for index, side in checks if not rows.has(name=MUTANTS[index].name, side=side)]
    load_before_forking()
    if not reproducers:
        write_no_reproducers()
    with multiprocessing.get_context("fork").Pool(jobs, maxtasksperchild=1) as pool:
        for row in pool.imap_unordered(measure, tasks):
            rows.add(row)
            print(
                "{side:6} {name:38} {seconds:5} s  fired {fired}/{tried}+{sketched}  {kind} {operators}".format(**row),
                flush=True,
            )
    summarise(rows)


if __name__ == "__main__":
    typer.run(main)
