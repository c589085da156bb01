"""The public helpers for properties. properties/test_broken_subjects.py shows that they catch broken subjects."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis.errors import Unsatisfiable
from torch.fx.passes.shape_prop import ShapeProp

import fxgen
import fxlab
from fxlab import testing
from tests.fxgen.features import sample

pytestmark = pytest.mark.filterwarnings("ignore")


def first(condition, **options):
    return next(filter(condition, sample(fxgen.programs(**options), 100)))


def shapes(inputs):
    return {tuple(x.shape for x in args) for args in inputs}


@pytest.fixture(scope="module")
def resizable():
    """With an input that is passed by keyword."""
    return first(lambda p: p.example().kwargs and len(shapes(testing.valid_inputs(p))) == 3, ops=["neg", "exp", "t"])


@pytest.mark.parametrize("ir", ["fx", "aten", "export"])
def test_a_captured_graph_takes_every_input_by_position(resizable, ir):
    gm = testing.capture(resizable, ir)
    inputs = testing.valid_inputs(resizable, gm)
    assert len(shapes(inputs)) > 1
    for args in inputs:
        torch.testing.assert_close(gm(*args), resizable.module()(*args), equal_nan=True)


def test_a_graph_gets_only_the_sizes_that_its_metadata_is_for(resizable):
    gm = testing.capture(resizable, "fx")
    ShapeProp(gm).propagate(*testing.valid_inputs(resizable)[0])
    assert len(shapes(testing.valid_inputs(resizable, gm))) == 1


def test_a_propagator_cannot_pass_on_what_the_capture_recorded(resizable):
    gm = testing.capture(resizable, "aten", keep_metadata=False)
    assert "tensor_meta None" in testing.wrong_metadata(gm, testing.valid_inputs(resizable)[0])


def test_looking_at_metadata_changes_nothing():
    program = first(lambda p: {"add_", "randn"} <= {step.op for step in p.steps}, ops=["add_", "randn"])
    gm, (args, *_) = testing.capture(program, "fx"), testing.valid_inputs(program)
    before = testing.snapshot(gm, args)
    testing.wrong_metadata(gm, args)
    assert testing.snapshot(gm, args) == before


def fails_to_capture(net, args, kwargs):
    raise KeyError


def test_a_capture_that_always_fails_is_no_evidence(resizable):
    @settings(max_examples=1, suppress_health_check=list(HealthCheck))
    @given(fxgen.programs(max_ops=1))
    def holds(program):
        testing.capture(program, fails_to_capture)

    with pytest.raises(Unsatisfiable):
        holds()
    with pytest.raises(fxlab.UsageError, match="the capture raises KeyError"):
        testing.capture(resizable, fails_to_capture)


def test_a_graph_that_is_wrong_before_any_pass_is_rejected(resizable):
    gm = testing.capture(resizable, "fx")
    gm.graph.output_node().args = (None,)
    gm.recompile()
    with pytest.raises(fxlab.UsageError, match="untouched graph differs"):
        testing.valid_inputs(resizable, gm)


def test_wrong_arguments_name_the_cause(resizable):
    with pytest.raises(fxlab.UsageError, match="use check_pass"):
        testing.capture(resizable, "dynamo")
    with pytest.raises(fxlab.UsageError, match="unknown style"):
        testing.tracked_step(object, resizable, "sideways")
