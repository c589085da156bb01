"""What does one runtime assert add to a call?"""

import copy
import statistics
import time
import timeit
from collections.abc import Sequence

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.experiment import Row, from_command_line, new_plot
from fxlab.passes import insert_runtime_asserts

CHECKS = (2, 8, 16, 32)
CALLS_A_ROUND = 10


def scaled(x: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    for index in range(counts.shape[0]):
        count = counts[index].item()
        torch._check(count % 2 == 0)
        x = x * count
    return x


def microseconds(gm: torch.fx.GraphModule, args: Sequence[torch.Tensor]) -> float:
    return timeit.timeit(lambda: gm(*args), timer=time.process_time, number=CALLS_A_ROUND) * 1e6 / CALLS_A_ROUND


def measure(checks: int, seconds: float, generator: torch.Generator) -> Row:
    args = torch.rand(8, generator=generator), 2 * torch.randint(1, 3, (checks,), generator=generator)
    gm = make_fx(scaled, tracing_mode="symbolic")(*args)
    plain = torch.fx.GraphModule(gm, copy.deepcopy(gm.graph))
    added = len(insert_runtime_asserts(gm, gm.shape_env).added)
    # The two graphs take turns, so that a slow spell of the machine hits both alike.
    rounds, deadline = [], time.monotonic() + seconds
    while len(rounds) < 3 or time.monotonic() < deadline:
        rounds.append((microseconds(plain, args), microseconds(gm, args)))
    without, with_asserts = map(statistics.median, zip(*rounds))
    low, each, high = statistics.quantiles([(after - before) / added for before, after in rounds], method="inclusive")
    times = {"without (µs)": without, "with (µs)": with_asserts, "each (µs)": each}
    return {"asserts": added, "rounds": len(rounds), **times, "lower quartile": low, "upper quartile": high}


def main(argv: Sequence[str] | None = None) -> None:
    experiment = from_command_line(__file__, __doc__, 10, argv)
    generator = torch.Generator().manual_seed(experiment.seed)
    share = experiment.budget / len(CHECKS)
    rows = [measure(checks, share, generator) for checks in experiment.each(CHECKS, "{} checks".format)]

    columns = {name: [row[name] for row in rows] for name in rows[0]}
    figure, (whole, each) = new_plot(2)
    whole.plot(columns["asserts"], columns["with (µs)"], marker="o", label="with asserts")
    whole.plot(columns["asserts"], columns["without (µs)"], marker="s", label="without")
    whole.legend(frameon=False)
    whole.set(xlabel="asserts", ylabel="µs of CPU a call", xticks=columns["asserts"], ylim=(0, None))
    each.plot(columns["asserts"], columns["each (µs)"], marker="o")
    each.fill_between(columns["asserts"], columns["lower quartile"], columns["upper quartile"], alpha=0.2)
    each.set(xlabel="asserts", ylabel="µs added by one assert", xticks=columns["asserts"])
    each.set_ylim(min(0, *columns["lower quartile"]), 1.2 * max(columns["upper quartile"]))
    figure.suptitle("What runtime asserts cost (medians; band: quartiles)")
    experiment.save(rows, figure)


if __name__ == "__main__":
    main()
