"""Which constant folder removes the most operators, and how often is its result wrong?"""

import warnings
from collections import Counter

from hypothesis import HealthCheck, given, settings
from torch._inductor.constant_folding import constant_fold
from torch.fx.experimental.const_fold import split_const_subgraphs

import fxgen
import fxlab
from fxlab.passes import fold_constants


def in_place(fold):
    return lambda gm: (fold(gm), gm)[1]


FOLDERS = {
    "fold_constants": in_place(fold_constants),
    "Inductor's constant_fold": in_place(constant_fold),
    "split_const_subgraphs": split_const_subgraphs,
}


def operators(gm):
    return sum(node.op.startswith("call") for node in gm.graph.nodes)


def main(examples=300):
    removed, wrong = Counter(), Counter()

    @settings(max_examples=examples, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(fxgen.programs(min_ops=8, data_dependent=False))
    def fold(program):
        for name, folder in FOLDERS.items():
            try:
                folded = folder(program.graph())
                fxlab.assert_equivalent(program.module(), folded, *program.example(), allow="health")
            except Exception:
                wrong[name] += 1
            else:
                removed[name] += operators(program.graph()) - operators(folded)

    with warnings.catch_warnings(action="ignore"):
        fold()
    print(f"{'folder':26} {'removed, where right':>22} {'wrong or raised':>16}")
    for name in FOLDERS:
        print(f"{name:26} {removed[name]:22} {wrong[name]:9} of {examples}")


if __name__ == "__main__":
    main()
