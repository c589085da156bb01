"""Corrupts one live node in each of many graphs, and counts how many `assert_equivalent` refutes.

    python -m benchmarks.missed_errors.run --out reports/missed-errors.json

Only corruptions that a float64 run shows clearly are counted. The oracle gets one set of inputs, where `check_pass`
would try many, and no help from the aliasing or health oracles.
"""

import json
import random
import warnings
from collections import Counter
from pathlib import Path

import torch
import typer

import fxlab
from benchmarks.missed_errors.corruption import CORRUPTIONS, Run, corrupted, live_nodes, shows_clearly
from benchmarks.missed_errors.graphs import SOURCES
from fxlab.oracles.settings import put_back, settings_of_torch

FORMAT_VERSION = 1


def clear_corruption(gm, inputs, rng):
    """A random one, with its description, or None if it can't be run or doesn't show clearly."""
    settings = settings_of_torch()
    try:
        real = Run(gm, inputs, wide=False)
        nodes = [node for node in live_nodes(gm) if node.name in real.float_nodes]
        fitting = {name: list(filter(fits, nodes)) for name, (fits, _) in CORRUPTIONS.items()}
        name = rng.choice([name for name, some in fitting.items() if some])
        wrong = corrupted(gm, name, (node := rng.choice(fitting[name])).name)
        Run(wrong, inputs, wide=False)
        clear = shows_clearly(real, Run(gm, inputs, wide=True), Run(wrong, inputs, wide=True))
    except Exception:
        return None
    finally:
        put_back(settings)  # a graph that raises in an autocast region never leaves it
    return (wrong, name, node.name) if clear else None


def is_refuted(gm, wrong, inputs):
    try:
        fxlab.assert_equivalent(gm, wrong, inputs, allow=("aliasing", "health"))
    except fxlab.Counterexample:
        return True
    return False


def measure(source, wanted, seed):
    rng, clear, missed, tried = random.Random(seed), Counter(), [], 0
    with warnings.catch_warnings(action="ignore"):
        for label, gm, inputs in SOURCES[source](seed):
            if clear.total() >= wanted:
                break
            tried += 1
            if found := clear_corruption(gm, inputs, rng):
                wrong, corruption, node = found
                clear[corruption] += 1
                if not is_refuted(gm, wrong, inputs):
                    missed.append(f"{label}: {corruption} at {node}")
    return {"source": source, "tried": tried, "clear": dict(clear), "missed": missed}


def main(programs: int = 2000, models: int = 240, chains: int = 40, seed: int = 0, out: Path | None = None):
    torch.set_num_threads(1)
    rows = []
    for source, wanted in zip(SOURCES, (programs, models, chains)):
        if wanted:
            rows.append(row := measure(source, wanted, seed))
            print(f"{source}: {wanted - len(row['missed'])} of {wanted} refuted ({row['tried']} tried)", flush=True)
            print("".join(f"    missed {miss}\n" for miss in row["missed"]), end="")
    if out:
        run = {"format_version": FORMAT_VERSION, "seed": seed, "torch": str(torch.__version__), "sources": rows}
        out.write_text(json.dumps(run, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
