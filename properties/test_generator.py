"""The generator's own promises. Its shape rules owe nothing to torch's, so each checks the other."""

from dataclasses import replace

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch.utils._pytree import tree_leaves

import fxgen
import fxlab
from fxgen.mutations.variation import made_dynamic, vary
from fxgen.program.calls import draw_call
from fxgen.program.records import Type
from fxgen.program.running import plain_cond
from fxgen.program.sizes import concrete, is_static
from fxgen.strategies import make_settings
from fxlab.testing import on_each_device

pytestmark = pytest.mark.filterwarnings("ignore")
# These programs aren't captured, so they are cheap.
many = settings(max_examples=10 * settings().max_examples)


def assert_predictions_hold(program, call, device):
    predicted = {value: kind for step in program.steps for value, kind in step.results if kind.shape is not None}
    everything = replace(program, outputs=(*predicted, *program.outputs), container="list")
    args, kwargs = call.inputs(program, device)
    with plain_cond():
        results = everything.module(device)(*args, **kwargs)
    bindings = dict(call.bindings)
    for kind, real in zip(predicted.values(), results):
        assert (len(kind.shape), f"torch.{kind.dtype}") == (real.dim(), str(real.dtype))
        for size, true in zip(concrete(kind.shape, bindings), real.shape):
            # The first tensor with a data-dependent size tells its value; the others must agree.
            if not is_static(size) and size.is_Symbol:
                bindings[size.name] = true
            else:
                assert size == true or not is_static(size)


@many
@given(program=fxgen.programs(), rng=st.randoms(use_true_random=True))
def test_predicted_shapes_and_dtypes_are_the_real_ones(program, rng):
    assert_predictions_hold(program, draw_call(program, rng, smallest=0), "cpu")


@many
@pytest.mark.parametrize("change", [vary, made_dynamic])
@given(program=fxgen.programs(max_ops=8), rng=st.randoms(use_true_random=True))
def test_variations_are_as_valid(change, program, rng):
    varied = change(program, make_settings(), rng)
    assert_predictions_hold(varied, draw_call(varied, rng, smallest=0), "cpu")


def test_a_wrong_prediction_is_noticed():
    @settings(phases=[Phase.generate])
    @given(fxgen.programs(ops=["sum"], max_ops=1), st.randoms(use_true_random=True))
    def with_an_extra_dimension(program, rng):
        ((value, kind),) = program.steps[0].results
        step = replace(program.steps[0], results=((value, Type((1, *kind.shape), kind.dtype)),))
        assert_predictions_hold(replace(program, steps=(step,)), draw_call(program, rng), "cpu")

    with pytest.raises(AssertionError):
        with_an_extra_dimension()


@on_each_device()
def test_emitted_graphs_match_their_source(device):
    @many
    @given(fxgen.programs())
    def holds(program):
        fxlab.assert_equivalent(program.module(device), program.graph(device), *program.example(device), also="bitwise")

    holds()


@many
@given(program=fxgen.programs(ops=["item", "check", "size", "scale_by_size", "add"]), data=st.data())
def test_inputs_satisfy_or_break_the_checks_as_asked(program, data):
    args, kwargs = data.draw(fxgen.inputs(program))
    program.module()(*args, **kwargs)
    if not (breaking := fxgen.inputs(program, valid=False)).is_empty:
        args, kwargs = data.draw(breaking)
        with pytest.raises(RuntimeError, match=r"Expected cond to be True|unsupported value"):
            program.module()(*args, **kwargs)


@given(fxgen.graphs(symbolic=True))
def test_symbolic_graphs_carry_their_sizes(drawn):
    gm, (args, kwargs) = drawn
    fakes = [node.meta.get("val") for node in gm.graph.find_nodes(op="placeholder")]
    tensors = ([x for x in tree_leaves(tree) if torch.is_tensor(x)] for tree in (fakes, (args, kwargs)))
    for fake, real in zip(*tensors, strict=True):
        sizes = [size for size in fake.shape if isinstance(size, torch.SymInt)]
        assert all(size.node.shape_env is gm.shape_env for size in sizes)
        assert [size if isinstance(size, int) else size.node.hint for size in fake.shape] == list(real.shape)
