"""Large workloads are made of copies of small programs."""

import torch
from hypothesis import given, settings

import fxgen
import fxlab
from fxlab.bench.repeating import fit_together, repeated
from fxlab.search.fixed_programs import plain_program, real_models


def outputs(program):
    args, kwargs = program.example()
    return torch.utils._pytree.tree_leaves(program.module()(*args, **kwargs))


@settings(max_examples=60, deadline=None)
@given(fxgen.programs(max_ops=8, randomness=False), fxgen.programs(max_ops=8, randomness=False))
def test_copies_run_and_the_first_is_the_program(first, other):
    whole = repeated([first, *[other] * fit_together(first, other)], 30)
    assert 30 <= len(whole) < 50
    alone, together = outputs(first), outputs(whole)
    for index, (mine, theirs) in enumerate(zip(alone, together)):
        is_link = any(step.op == "tanh" and step.ids == [whole.outputs[index]] for step in whole.steps[len(first) :])
        torch.testing.assert_close(theirs, mine.tanh() if is_link else mine, equal_nan=True, rtol=0, atol=0)
    fxlab.assert_equivalent(whole.module(), whole.graph(), *whole.example(), allow="health")


def test_a_block_is_stacked_and_stays_finite():
    whole = repeated([real_models()["masked attention"]], 200)
    first, *_, last = outputs(whole)
    assert len(whole.example().args) == 1 and last.isfinite().all() and not torch.equal(first, last)


def test_a_program_that_changes_the_shape_gets_new_inputs_and_weights():
    whole = repeated([plain_program()], 30)
    assert len(whole.example().args) == len(outputs(whole)) == 10
    assert len({weight.sum().item() for weight in whole.module().parameters()}) == 40
