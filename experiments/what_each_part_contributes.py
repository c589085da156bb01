"""What does each part of the search contribute? Runs the benchmarks of bugs with one part off at a time.

The budget is that of each check, in CPU seconds. A full run has 1,500 checks, so it takes hours. With
`--every 8`, each seed gets another eighth of the bugs. The held-out bugs are left out, since the result guides changes.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from _common import from_command_line, new_plot

from fxlab.search.parts import PARTS, VARIABLE

ROOT = Path(__file__).parents[1]
SEEDS = 3
EVERYTHING = "nothing"  # is off
# Arguments that choose each benchmark's bugs.
BENCHMARKS = {"power": ["--sides", "faulty"], "real_bugs": ["--set", "tuning"]}


def seconds_to_catch(benchmark: str, off: str, seed: int, budget: float, every: int) -> list[float]:
    """For each bug. Infinity stands for a miss."""
    with tempfile.TemporaryDirectory() as folder:
        out, is_planted = Path(folder, "checks"), benchmark == "power"
        command = [sys.executable, "-m", f"benchmarks.{benchmark}.run", *BENCHMARKS[benchmark]]
        command += ["--seed" if is_planted else "--seeds", str(seed), "--budget", str(budget), "--out", str(out)]
        command += ["--part", f"{3 * seed % every + 1}/{every}", "--no-reproducers"]
        environment = os.environ | {VARIABLE: "" if off == EVERYTHING else off}
        subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
        text = out.read_text(encoding="utf-8")
    checks = json.loads(text)["checks"] if is_planted else [json.loads(line) for line in text.splitlines()]
    return [
        check["seconds"] if check.get("caught", check.get("findings")) and check["seconds"] <= budget else math.inf
        for check in checks
        if "skipped" not in check
    ]


def main(argv: Sequence[str] | None = None) -> None:
    experiment = from_command_line(__file__, __doc__, 60, argv, samples=True)
    benchmarks = [name for name in BENCHMARKS if name == "power" or find_spec("executorch")]
    seeds, settings = range(experiment.seed, experiment.seed + SEEDS), (EVERYTHING, *PARTS)
    seconds: dict[tuple[str, str], list[float]] = {key: [] for key in product(benchmarks, settings)}
    runs = list(product(seeds, benchmarks, settings))
    for seed, benchmark, off in experiment.each(runs, lambda run: "seed {}: {} with {} off".format(*run)):
        seconds[benchmark, off] += seconds_to_catch(benchmark, off, seed, experiment.budget, experiment.every)

    figure, _ = new_plot(len(benchmarks))
    rows: list[dict[str, Any]] = []
    for (benchmark, off), times in seconds.items():
        caught, axes = sorted(filter(math.isfinite, times)), figure.axes[benchmarks.index(benchmark)]
        shares = [100 * count / max(len(times), 1) for count in range(len(caught) + 1)]
        axes.step([0, *caught, experiment.budget], [*shares, shares[-1]], where="post", label=f"{off} off")
        axes.set(title=benchmark, xlabel="CPU seconds", ylabel="checks that have caught their bug (%)", ylim=(0, 100))
        median = statistics.median(times or [math.inf])
        counts = {"checks": len(times), "caught": len(caught), "median seconds": median if median < math.inf else "-"}
        rows.append({"benchmark": benchmark, "off": off} | counts)
    figure.axes[0].legend(frameon=False)
    experiment.save(rows, figure)


if __name__ == "__main__":
    main()
