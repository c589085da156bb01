"""What a module tracker must do."""

import pytest
import torch
from hypothesis import assume, event, given, target

import fxgen
from fxlab.testing import STEP_STYLES, on_each_device, tracked_step
from fxlab.tracing import ModuleTracker

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]
OPS = "Linear Conv1d LayerNorm BatchNorm1d GELU ReLU Dropout Identity linear add mul tanh slice view cat split add_"
PROGRAMS = fxgen.programs(grow_to=3, ops=OPS.split(), dtypes=[torch.float32, torch.float64])


@pytest.mark.parametrize("style", STEP_STYLES)
@pytest.mark.parametrize("tracker", [ModuleTracker])
@given(program=PROGRAMS)
def test_each_operator_is_charged_to_the_modules_that_ran_it(tracker, style, device, program):
    """In backward, to the modules that ran its forward."""
    step = tracked_step(tracker, program, style, device)

    assert step.mistakes == []
    assume(step.nested)
    target(step.nested, label="operators inside a submodule")
    event("modules", min(len(list(program.module().modules())), 6))


@pytest.mark.parametrize("tracker", [ModuleTracker])
@given(program=PROGRAMS)
def test_tracking_changes_no_output_gradient_or_buffer(tracker, device, program):
    step = tracked_step(tracker, program, "backward", device)

    torch.testing.assert_close(step.results, step.untracked_results, equal_nan=True)
    assume(step.nested)
    target(len(step.results), label="tensors compared")
