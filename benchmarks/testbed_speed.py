"""How fast fxgen makes programs, and how much of a check is the testbed's own work.

    python -m benchmarks.testbed_speed

Times are CPU seconds. The comparison with hypothesis-torch is made if that package is installed.
"""

import multiprocessing
import os
import tempfile
import time
import warnings
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec

import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import fxgen
import fxlab
from benchmarks.power.catalogue import MUTANTS
from fxgen.program.running import plain_cond

EXAMPLES, ROUNDS = 500, 5
CHECKED = {"export": "fold_negated_operand", "aten": "flatten_nested_cats", "fx": "collapse_idempotent_activations"}


def distinct_a_second(strategy, run, identify, round_):
    """`run` builds and runs one example. `identify` tells it from the others, off the clock."""
    seen, off_clock = set(), []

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
        run(example)
        start = time.process_time()
        seen.add(identify(example))
        off_clock.append(time.process_time() - start)

    start = time.process_time()
    each()
    return len(seen) / (time.process_time() - start - sum(off_clock))


def run_program(program):
    args, kwargs = program.example()
    with plain_cond():
        program.module()(*args, **kwargs)


def fxgen_contender():
    return fxgen.programs(10, 10), run_program, hash


def hypothesis_torch_contender(linear_layers):
    import hypothesis_torch

    # An activation follows each linear layer.
    activations = hypothesis_torch.same_shape_activation_strategy()
    networks = hypothesis_torch.linear_network_strategy(
        (2, 4), (2, 3), activations, st.integers(1, 8), linear_layers - 1, torch.device("cpu")
    )
    return networks, lambda network: network(torch.ones(2, 4)), repr


def rate(contender, round_):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    return distinct_a_second(*contender(), round_)


def compare_generators():
    """Each gets a process of its own: once imported, hypothesis-torch has torch seeded again for every example."""
    contenders = {"fxgen": fxgen_contender}
    if find_spec("hypothesis_torch"):
        contenders |= {f"hypothesis-torch, {n} linear layers": partial(hypothesis_torch_contender, n) for n in (5, 10)}
    os.environ["HYPOTHESIS_NO_PLUGINS"] = "1"
    with ExitStack() as stack:
        pools = {name: stack.enter_context(multiprocessing.get_context("spawn").Pool(1)) for name in contenders}
        for round_ in range(ROUNDS):
            rates = [f"{name}: {pools[name].apply(rate, (each, round_)):.0f}" for name, each in contenders.items()]
            print("distinct programs a second:", "; ".join(rates))


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    compare_generators()
    twins = {mutant.name: mutant.twin for mutant in MUTANTS}
    with tempfile.TemporaryDirectory() as os.environ["FXLAB_DIR"]:
        for ir, name in CHECKED.items():
            seconds = fxlab.check_pass(twins[name], ir=ir, budget=15, seed=0).seconds
            shares = ", ".join(f"{stage} {spent / seconds.total():.0%}" for stage, spent in seconds.most_common())
            print(f"a check on the {ir} IR: {shares}")


if __name__ == "__main__":
    main()
