"""Do longer programs show more bugs? Counts those on which dead-code elimination differs from eager, unsteered."""

import time
import warnings

from hypothesis import HealthCheck, given, settings

import fxgen
import fxlab


def failures(size, examples):
    failed = []

    @settings(max_examples=examples, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(fxgen.programs(size, size, data_dependent=False))
    def check(program):
        gm = program.graph()
        gm.graph.eliminate_dead_code()
        gm.recompile()
        try:
            fxlab.assert_equivalent(program.module(), gm, *program.example())
        except fxlab.Counterexample:
            failed.append(program)

    check()
    return len(failed)


def main(examples=200):
    print("operators  failing programs  failures a CPU second")
    for size in (2, 4, 8, 16, 32):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            count = failures(size, examples)
        print(f"{size:9}  {count:9} of {examples}  {count / (time.process_time() - start):21.1f}")


if __name__ == "__main__":
    main()
