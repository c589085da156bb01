"""How fast fxgen makes programs, and how much of a check is the testbed's own work.

    python -m benchmarks.testbed_speed

Times are CPU seconds. The comparison with hypothesis-torch is made if that package is installed.
"""

import os
import tempfile
import time
import warnings
from importlib.util import find_spec

import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import fxgen
import fxlab
from benchmarks.power.catalogue import MUTANTS
from fxgen.running import plain_cond

EXAMPLES, ROUNDS = 400, 3
CHECKED = {"export": "fold_negated_operand", "aten": "flatten_nested_cats", "fx": "collapse_idempotent_activations"}


def distinct_a_second(strategy, run, round_):
    """`run` builds and runs one example, and gives what tells it from the others."""
    seen = set()

    @seed(round_)
    @settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def each(example):
        seen.add(run(example))

    start = time.process_time()
    each()
    return len(seen) / (time.process_time() - start)


def run_program(program):
    args, kwargs = program.example()
    with plain_cond():
        program.module()(*args, **kwargs)
    return program


def run_network(network):
    network(torch.ones(2, 4))
    return repr(network)


def generators():
    yield "fxgen", fxgen.programs(10, 10), run_program
    if find_spec("hypothesis_torch"):
        import hypothesis_torch

        # Five linear layers and five activations.
        activations = hypothesis_torch.same_shape_activation_strategy()
        networks = hypothesis_torch.linear_network_strategy(
            (2, 4), (2, 3), activations, st.integers(1, 8), 4, torch.device("cpu")
        )
        yield "hypothesis-torch", networks, run_network


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for round_ in range(ROUNDS):
        rates = {name: distinct_a_second(strategy, run, round_) for name, strategy, run in generators()}
        print("distinct programs a second:", ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()))
    twins = {mutant.name: mutant.twin for mutant in MUTANTS}
    with tempfile.TemporaryDirectory() as os.environ["FXLAB_DIR"]:
        for ir, name in CHECKED.items():
            seconds = fxlab.check_pass(twins[name], ir=ir, budget=15, seed=0).seconds
            shares = ", ".join(f"{stage} {spent / seconds.total():.0%}" for stage, spent in seconds.most_common())
            print(f"a check on the {ir} IR: {shares}")


if __name__ == "__main__":
    main()
