"""How many times as fast `fold_constants` is as the faster of PyTorch's two folders, in CPU time.

python -m benchmarks.fold_speed            the held-out architectures, which are never profiled
python -m benchmarks.fold_speed tuning     the other twenty
"""

import gc
import statistics

import torch
import typer
from torch._inductor.constant_folding import constant_fold

from benchmarks.shape_speed import SETS, seconds
from fxlab.bench.workloads import Workload, aten_graph
from fxlab.models import SURVEY
from fxlab.passes import fold_constants
from fxlab.subjects.torch_folding import export_constant_fold

ROUNDS = 9
FOLDERS = fold_constants, export_constant_fold, constant_fold


def ratio(workload):
    """The folders take turns, after a round that warms them up."""
    fold_constants(checked := workload.fresh())
    workload.check(checked(*workload.args))
    rounds = [[seconds(folder, workload) for folder in FOLDERS] for _ in range(ROUNDS + 1)]
    ours, *theirs = map(statistics.median, zip(*rounds[1:]))
    return min(theirs) / ours


def main(name: str = typer.Argument("held-out", help=" or ".join(SETS))):
    torch.set_num_threads(1)
    ratios = []
    for model in SETS[name]:
        workload = aten_graph(Workload(*SURVEY[model]()))
        gc.collect()
        gc.freeze()
        try:
            constant_fold(workload.fresh())
        except Exception as error:
            print(f"{model}: PyTorch's folder raises {type(error).__name__}")
            continue
        ratios.append(ratio(workload))
        print(f"{model}: {ratios[-1]:.2f}", flush=True)
    print(f"median {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    typer.run(main)
