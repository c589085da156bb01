"""A quick, seeded sample of the power benchmark."""

import pytest

import fxlab
from benchmarks.power.catalogue import MUTANTS

SAMPLE = (
    "fold_negated_operand",
    "decompose_softmax",
    "fuse_layer_and_relu",
    "drop_inactive_dropout",
)


@pytest.mark.parametrize("mutant", [m for m in MUTANTS if m.name in SAMPLE], ids=lambda mutant: mutant.name)
def test_the_bug_is_caught_small_and_the_twin_left_alone(mutant, effort):
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(mutant.faulty, ir=mutant.ir, seed=0)
    assert caught.value.result.findings[0].operators <= 4
    # The twin has the same name, so the failure is the first program that it gets.
    effort(1)
    assert fxlab.check_pass(mutant.twin, ir=mutant.ir, seed=0).fired
