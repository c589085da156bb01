"""Changes PyTorch's and fxlab's folder, propagator and assert inserter mechanically, and checks each mutant briefly.

    python -m benchmarks.mutation.run --out reports/mutation.json

A mutant is checked as the built-in subjects that reach its line, with no hint. It is caught by a failure that the
catalogue doesn't account for, on a program that the unchanged code passes.
"""

import json
import statistics
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.checking import Part, part_of
from benchmarks.mutation.mutants import first_failure_of, mutants_in
from benchmarks.mutation.searching import first_failure, in_a_fork, warm_up
from benchmarks.rows import Out, Rows
from fxlab.subjects.builtin import builtin

TARGETS = {
    "torch-folding": ("torch-export-fold", "torch-constant-graph", "torch-export-fold-constrained"),
    "torch-shapes": ("torch-shapes-real", "torch-shapes-fake", "torch-shapes-symbolic"),
    "torch-asserts": ("torch-asserts", "torch-export-asserts", "torch-dynamo-asserts"),
    "fxlab-folding": ("fxlab-fold", "fxlab-split"),
    "fxlab-shapes": ("fxlab-shapes-symbolic", "fxlab-shapes-fake", "fxlab-shapes-real"),
    "fxlab-asserts": ("fxlab-asserts",),
}
_SURVEY = 8  # seconds
# By reason, the mutants that survived a check and were then read, and can't change a result. They are not run.
SET_ASIDE = Path(__file__).with_name("set_aside.json")


def _survey(name, seed, budget):
    """The lines that a check of the unchanged subject reaches."""
    row, (search,) = first_failure([name], seed, budget)
    return row | {"lines": search.record.reached}


def measure(target, mutants, seed, budget):
    reached = {name: in_a_fork(partial(_survey, name, seed, _SURVEY), _SURVEY) for name in TARGETS[target]}
    for name, row in reached.items():
        if row["caught"]:
            print(f"{name} fails unchanged: {row.get('message')}")
    for mutant in mutants:
        names = [name for name, row in reached.items() if mutant.place in row.get("lines", ())]
        check = partial(first_failure_of, mutant, names or TARGETS[target], seed, budget)
        row = {"caught": None, "seconds": 0} if mutant.name in set_aside() else in_a_fork(check, budget)
        yield {"target": target, "name": mutant.name, "kind": mutant.kind, "reached": bool(names)} | row


def set_aside():
    return {name for names in json.loads(SET_ASIDE.read_text()).values() for name in names}


def summarise(rows):
    aside = set_aside()
    for target in [*dict.fromkeys(row["target"] for row in rows), "all"]:
        own = [row for row in rows if target in (row["target"], "all")]
        caught = [row["seconds"] for row in own if row["caught"]]
        harmless = sum(not row["caught"] and row["name"] in aside for row in own)
        median = f", median {statistics.median(caught):.1f} s" if caught else ""
        print(
            f"{target}: {len(own)} mutants, {harmless} set aside, {len(caught)} of {len(own) - harmless} caught{median}"
        )


def main(
    targets: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(TARGETS)}.")] = None,
    count: Annotated[int, typer.Option(help="Mutants of each target.")] = 25,
    skip: Annotated[
        int, typer.Option(help="Start after so many, for a sample that shares none with an earlier one.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="Of the search. The sample of mutants is always the same.")] = 0,
    budget: float = 15,
    part: Part = "1/1",
    out: Out = None,
):
    rows = Rows(out, "mutants", seed=seed, budget=budget)
    warm_up()
    for target in targets or TARGETS:
        sample = sorted(mutants_in(builtin(TARGETS[target][0]).code), key=lambda mutant: mutant.rank(0))
        chosen = part_of(sample[skip : skip + count], part)
        mutants = [mutant for mutant in chosen if not rows.has(target=target, name=mutant.name)]
        for row in measure(target, mutants, seed, budget) if mutants else ():
            rows.add(row)
            outcome = row["caught"] or ("survived" if row["seconds"] else "set aside")
            print(f"{outcome:11} {row['seconds']:5} s  {row['name']}", flush=True)
    summarise(rows)


if __name__ == "__main__":
    typer.run(main)
