"""Do longer programs show more bugs? Counts those on which dead-code elimination differs from eager, unsteered."""

import time
from collections import Counter
from collections.abc import Sequence
from math import sqrt

from hypothesis import strategies as st

import fxgen
import fxlab
from fxlab.experiment import from_command_line, new_plot

SIZES = (2, 4, 8, 16, 32)


def fails(program: fxgen.Program) -> bool:
    gm = program.graph()
    gm.graph.eliminate_dead_code()
    gm.recompile()
    try:
        fxlab.assert_equivalent(program.module(), gm, *program.example())
    except fxlab.Counterexample:
        return True
    return False


def main(argv: Sequence[str] | None = None) -> None:
    experiment = from_command_line(__file__, __doc__, 60, argv)
    tried, failed, seconds = Counter[int](), Counter[int](), Counter[int]()

    def visit(programs: Sequence[fxgen.Program]) -> str:
        if not tried:  # the first check imports much of torch, which is no cost of the smallest size
            fails(programs[0])
        for size, program in zip(SIZES, programs):
            start = time.process_time()
            failed[size] += fails(program)
            seconds[size] += time.process_time() - start
            tried[size] += 1
        return f"{failed.total()} of {tried.total()} programs fail"

    # One of each size at a time, so that a slow spell of the machine hits all sizes alike.
    experiment.sample(st.tuples(*(fxgen.programs(size, size, data_dependent=False) for size in SIZES)), visit)

    figure, (by_program, by_time) = new_plot(2)
    for axes, divisors, label in (
        (by_program, {size: tried[size] / 100 for size in SIZES}, "failing programs (%)"),
        (by_time, seconds, "failures a CPU second of checking"),
    ):
        errors = [sqrt(failed[size] * (1 - failed[size] / tried[size])) / divisors[size] for size in SIZES]
        axes.errorbar(SIZES, [failed[size] / divisors[size] for size in SIZES], errors, marker="o", capsize=3)
        axes.set_xscale("log")
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.minorticks_off()
        axes.set(xlabel="operators in a program", ylabel=label, ylim=(0, None))
    figure.suptitle(f"Dead-code elimination on {tried[SIZES[0]]} programs of each size (bars: one standard error)")
    rows = [
        {"operators": size, "programs": tried[size], "failing": failed[size], "CPU seconds": seconds[size]}
        for size in SIZES
    ]
    experiment.save(rows, figure)


if __name__ == "__main__":
    main()
