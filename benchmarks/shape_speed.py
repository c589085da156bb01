"""How many times as fast as `ShapeProp` `propagate_shapes` is on architectures from transformers, in CPU time.

python -m benchmarks.shape_speed            the held-out ten, which are never profiled
python -m benchmarks.shape_speed tuning     the other twenty
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.fx.passes.shape_prop import ShapeProp

from fxlab.bench.comparisons.shapes import FAKE_MODES, Mode, exported_graph
from fxlab.bench.workloads import GraphWorkload, Workload
from fxlab.models import HELD_OUT, SURVEY
from fxlab.oracles.metadata import wrong_metadata
from fxlab.passes import propagate_shapes
from fxlab.passes._shapes.answers import forget_answers

SETS = {"held-out": HELD_OUT, "tuning": [name for name in SURVEY if name not in HELD_OUT]}
ROUNDS = 5
LONG = 0.5  # seconds, beyond which PyTorch's gets one round after its warm-up


def seconds(run: Callable[[Any], object], workload: GraphWorkload) -> float:
    gm = workload.fresh()
    start = time.process_time()
    run(gm)
    return time.process_time() - start


def ratios(workload: GraphWorkload, mode: Mode) -> tuple[float, float]:
    """With none of our answers from earlier calls, and with them. PyTorch's caches are warm for both."""
    ours = partial(propagate_shapes, args=workload.args, mode=mode)

    def theirs(gm: Any) -> None:
        ShapeProp(gm, FAKE_MODES[mode]()).propagate(*workload.args)

    ours(checked := workload.fresh())
    if wrong := wrong_metadata(checked, workload.args):
        raise SystemExit(f"{mode}: {wrong}")
    is_slow = seconds(theirs, workload) > LONG
    rival, first, repeated = [], [], []
    for index in range(ROUNDS):
        if not (is_slow and index):
            rival.append(seconds(theirs, workload))
        forget_answers()
        first.append(seconds(ours, workload))
        repeated.append(seconds(ours, workload))
    return statistics.median(rival) / statistics.median(first), statistics.median(rival) / statistics.median(repeated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", nargs="?", choices=SETS, default="held-out")
    names = SETS[parser.parse_args().set]
    torch.set_num_threads(1)
    print("| Model | Real | Fake, first | Fake, again | Symbolic, first | Symbolic, again |\n|---|---|---|---|---|---|")
    rows = []

    def show(name: str, row: Any) -> None:
        print(f"| {name} |", *(f"{ratio:.1f} |" for ratio in row), flush=True)

    for name in names:
        workload = exported_graph(Workload(*SURVEY[name]()))
        gc.collect()
        gc.freeze()  # a collection of all that transformers has loaded takes longer than a round
        rows.append((ratios(workload, "real")[0], *ratios(workload, "fake"), *ratios(workload, "symbolic")))
        show(name.removesuffix("Model"), rows[-1])
    show("**Median**", map(statistics.median, zip(*rows)))


if __name__ == "__main__":
    main()
