"""Measures how quickly `check_pass` catches each real bug, given only the pass.

    python -m benchmarks.real_bugs.run --set all --out reports/real-bugs.jsonl

Each check gets a forked process, an empty store of findings and default settings. Its clock is CPU time. That covers
the first capture, the search, the shrinking and the trial runs of reproducers, but not importing torch or the pass.
"""

import json
import math
import multiprocessing
import statistics
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import pebble
import typer

from benchmarks.checking import Part, Reproducers, load_before_forking, part_of, write_no_reproducers
from benchmarks.real_bugs.catalogue import SETS, label_of
from benchmarks.real_bugs.measuring import measure
from fxlab.findings.writing import versions

FORMAT_VERSION = 1
_STAGES = ("reached", "fired", "caught")
_PATIENCE = 20  # how many times its budget a check may take by the wall clock, before it is taken to hang

Set = StrEnum("Set", {name: name for name in SETS})


def chosen(set_name, only, part):
    bugs = SETS[set_name]
    if unknown := set(only) - {label_of(bug) for bug in bugs}:
        raise typer.BadParameter(f"the set {set_name} has no {', '.join(sorted(unknown))}", param_hint="--only")
    return part_of([bug for bug in bugs if not only or label_of(bug) in only], part)


def _outcome(bug, seed, budget):
    try:
        bug.witness()
    except ImportError as error:
        return {"skipped": str(error)}
    forked = pebble.concurrent.process(timeout=_PATIENCE * max(budget, 30), context=multiprocessing.get_context("fork"))
    try:
        return forked(measure)(bug, seed, budget).result()
    except (pebble.ProcessExpired, TimeoutError) as error:
        return dict.fromkeys(_STAGES, False) | {"seconds": budget, "error": repr(error)}


def row_of(bug, seed, budget, reveal):
    row = {"name": label_of(bug), "set": "held-out" if bug.held_out else "tuning", "seed": seed, "budget": budget}
    row |= _outcome(bug, seed, budget)
    if bug.held_out and not reveal:
        row.pop("details", None)
    else:
        row["name"] = bug.name
    return {"format_version": FORMAT_VERSION} | row | {"versions": versions()}


def line_of(row):
    start = f"{row['name']:36} seed {row['seed']}"
    if "skipped" in row:
        return f"{start}  skipped: {row['skipped']}"
    furthest = next((stage for stage in reversed(_STAGES) if row[stage]), "-")
    notes = [f"{row[key]} {key.replace('_', ' ')}" for key in ("tried", "sketched", "other_findings") if row.get(key)]
    notes += ["caught after the budget"] * row.get("caught_late", False)
    notes += [f"ended with {row['error']}"] * bool(row["error"])
    return f"{start}  {furthest:7} {row['seconds']:6.1f} s  {', '.join(notes)}"


def summary_of(rows):
    """A line for each set. A check that missed its bug counts as infinitely slow in the median."""
    lines = []
    for name in ("held-out", "tuning"):
        mine = [row for row in rows if row["set"] == name]
        if ran := [row for row in mine if "skipped" not in row]:
            counts = ", ".join(f"{sum(row[stage] for row in ran)} {stage}" for stage in _STAGES)
            median = statistics.median(row["seconds"] if row["caught"] else math.inf for row in ran)
            timing = f"median {median:.1f} s" if median < math.inf else "the median check missed"
            bugs = len({row["name"] for row in ran})
            lines.append(f"{name}: of {len(ran)} checks of {bugs} bugs, {counts}; {timing}")
        if skipped := {row["name"] for row in mine if "skipped" in row}:
            lines.append(f"{name}: {len(skipped)} bugs skipped")
    return lines


def main(
    set_name: Annotated[Set, typer.Option("--set")] = Set.tuning,
    seeds: Annotated[str, typer.Option(help="With commas between them.")] = "0,1,2",
    budget: Annotated[float, typer.Option(help="CPU seconds for each check.")] = 60,
    only: Annotated[str, typer.Option(help="Bugs, as the output names them, with commas between them.")] = "",
    part: Part = "1/1",
    reproducers: Reproducers = True,
    out: Annotated[Path | None, typer.Option(help="A line of JSON is appended for each check.")] = None,
    reveal: Annotated[bool, typer.Option(help="Give the names and findings of the held-out bugs too.")] = False,
    summarise: Annotated[bool, typer.Option(help="Run nothing, and sum up what is in --out.")] = False,
):
    if summarise:
        if not (out and out.is_file()):
            raise typer.BadParameter("it needs the file of an earlier run as --out", param_hint="--summarise")
        print(*summary_of([json.loads(line) for line in out.read_text().splitlines()]), sep="\n")
        return
    if not all(seed.isdigit() for seed in seeds.split(",")):
        raise typer.BadParameter(f"give numbers, such as 0,1,2; got {seeds}", param_hint="--seeds")
    bugs = chosen(set_name, only.split(",") if only else [], part)
    load_before_forking()
    if not reproducers:
        write_no_reproducers()
    rows = []
    for seed in map(int, seeds.split(",")):
        for bug in bugs:
            rows.append(row := row_of(bug, seed, budget, reveal))
            print(line_of(row), flush=True)
            if out:
                with out.open("a") as file:
                    file.write(json.dumps(row) + "\n")
    print(*summary_of(rows), sep="\n")


if __name__ == "__main__":
    typer.run(main)
