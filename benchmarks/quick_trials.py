"""What the quick trial misses, and how often a sketch misleads, on the planted bugs and their twins.

    python -m benchmarks.quick_trials [--part 1/2] [--steps 120]

A search on each twin gives programs on which it fires. The faulty pass is then judged on those in both kinds of trial.
"""

import os
import tempfile
from collections import Counter
from dataclasses import replace

import typer

from benchmarks.checking import Part, part_of
from benchmarks.power.catalogue import MUTANTS
from fxlab.irs.ir import is_symbolic
from fxlab.search.loop import Search
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.search.surroundings import apart_from_the_caller
from fxlab.timing import old_objects_frozen

_MOST_PROGRAMS = 25


def fired_on(mutant, steps, counts):
    plan, cases = make_plan(mutant.twin, CheckOptions(ir=mutant.ir, seed=0)), []

    def judge(case):
        verdict = plan.subject.judge(case)
        if case.ir.is_cheap and not (case.spoilt or case.shrinking):
            kind = "symbolic" if is_symbolic(case.program) else "static"
            counts.update([f"{kind} programs of twins", *[f"{kind} false leads"] * verdict.failed])
            cases.extend([case] * verdict.fired)
        return verdict

    search = Search(plan, judge=judge)
    for _ in range(steps):
        search.step()
    return cases[-_MOST_PROGRAMS:]


def main(part: Part = "1/1", steps: int = 120):
    counts = Counter()
    with tempfile.TemporaryDirectory() as os.environ["FXLAB_DIR"], apart_from_the_caller(), old_objects_frozen():
        for mutant in part_of(MUTANTS, part):
            judge = make_plan(mutant.faulty, CheckOptions(ir=mutant.ir)).subject.judge
            for case in fired_on(mutant, steps, counts):
                if found := judge(replace(case, watched=True, thorough=True)).mismatch:
                    is_missed = not judge(replace(case, watched=False)).failed
                    counts.update([f"errors: {found.kind}", *[f"missed: {found.kind}"] * is_missed])
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    typer.run(main)
