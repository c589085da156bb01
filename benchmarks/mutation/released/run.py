"""Deletes one guard from a released pass, and measures how soon a search with no hint catches that.

    python -m benchmarks.mutation.released.run --set all --out reports/latest/guards.json

A mutant is caught by a failure on a real capture, which the unchanged pass doesn't have. The time is in CPU seconds up
to that failure, without imports and shrinking. Each search starts with no stored seeds and no cached captures.
"""

import json
import math
import os
import statistics
import tempfile
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated

import torch
import typer
from platformdirs import user_cache_path

import fxlab
from benchmarks.checking import Part, part_of
from benchmarks.mutation.mutants import first_failure_of
from benchmarks.mutation.released.catalogue import SETS
from benchmarks.mutation.searching import first_failure, in_a_fork
from benchmarks.rows import Out, Rows

Set = StrEnum("Set", {name: name for name in SETS})
_UNPROVEN = ("never fired", "hang", "crash", "fault")  # the unchanged pass may end so too


def _look_for_sums(gm: torch.fx.GraphModule):
    gm.graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor)


@cache
def _warm_up(ir):
    """Loads what each search on this IR would, but sees none of the code that is to be changed."""
    first_failure([fxlab.Subject(_look_for_sums, irs=ir)], 99, 1.5, lambda *_: False)


def _start_afresh(folder):
    """Only the tables of torch's operators are kept, which are the cache's plain files."""
    (folder / "fxlab").mkdir()
    for file in filter(Path.is_file, user_cache_path("fxlab").glob("*")):
        (folder / "fxlab" / file.name).symlink_to(file)
    os.environ.update(XDG_CACHE_HOME=str(folder), FXLAB_DIR=str(folder / "store"))


def measure(guard, seed, budget, without):
    def search():
        _start_afresh(Path(folder))
        return first_failure_of(mutant, [subject], seed, budget, without)

    subject, mutant = guard.load()
    _warm_up(guard.witness["ir"])
    with tempfile.TemporaryDirectory() as folder:
        try:
            row = in_a_fork(search, budget)
        except RuntimeError:  # one fault of fxlab's mustn't end the run
            row = {"caught": "fault", "seconds": budget}
    is_caught = row["caught"] not in (None, *_UNPROVEN)
    told = {} if guard.is_set_aside else {"message": row.get("message", row["caught"])}
    return {"name": guard.label, "caught": is_caught, "seconds": row["seconds"], "tried": row.get("tried")} | told


def _seconds(row):
    return row["seconds"] if row["caught"] else math.inf


def summarise(rows, budget):
    """A miss counts as never in the median, and as the whole budget in the mean."""
    for name, guards in SETS.items():
        labels = {guard.label for guard in guards}
        if times := [_seconds(row) for row in rows if row["name"] in labels]:
            caught, soon = sum(map(math.isfinite, times)), sum(time <= 1 for time in times)
            median, mean = statistics.median(times), statistics.mean(min(time, budget) for time in times)
            print(
                f"{name}: {caught} of {len(times)} caught, {soon} within 1 s; median {median:.1f} s, mean {mean:.1f} s"
            )


def compare(rows, earlier, budget):
    before = {row["name"]: row for row in earlier}
    pairs = [(before[row["name"]], row) for row in rows if row["name"] in before]
    print("The same mutants in the earlier run:")
    summarise([old for old, _ in pairs], budget)
    for old, new in sorted(pairs, key=lambda pair: pair[1]["caught"]):
        if old["caught"] != new["caught"]:
            print(f"{'gained' if new['caught'] else 'lost':6} {min(map(_seconds, (old, new))):4} s  {new['name']}")


def main(
    words: Annotated[list[str] | None, typer.Argument(help="Only the mutants with one of these in their name.")] = None,
    set_name: Annotated[Set, typer.Option("--set")] = Set.open,
    seed: int = 0,
    budget: Annotated[float, typer.Option(help="CPU seconds for each mutant.")] = 6,
    without: Annotated[list[str] | None, typer.Option(help="A source of programs to turn off.")] = None,
    part: Part = "1/1",
    out: Out = None,
    against: Annotated[Path | None, typer.Option(exists=True, help="An earlier run, to compare with.")] = None,
    witnesses: Annotated[bool, typer.Option(help="Search nothing, and try each mutant on its witness.")] = False,
):
    chosen = [guard for guard in SETS[set_name] if any(word in guard.label for word in words or [""])]
    guards = part_of(sorted(chosen, key=lambda guard: guard.subject), part)
    if witnesses:
        lost = [guard.label for guard in guards if not guard.has_a_witness()]
        print(*lost, f"{len(guards) - len(lost)} of {len(guards)} witnesses show their bug", sep="\n")
        raise typer.Exit(bool(lost))
    rows = Rows(out, "mutants", seed=seed, budget=budget, without=without or [])
    for guard in guards:
        if not rows.has(name=guard.label):
            rows.add(row := measure(guard, seed, budget, tuple(without or ())))
            print(f"{'caught' if row['caught'] else 'missed'} {row['seconds']:4} s  {row['name']}", flush=True)
    summarise(rows, budget)
    if against:
        compare(rows, json.loads(against.read_text())["mutants"], budget)


if __name__ == "__main__":
    typer.run(main)
