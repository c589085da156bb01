"""After a pass, a module is called, trained, loaded, copied and saved. It must agree with eager or raise."""

import warnings
from functools import partial

import pytest
from hypothesis import assume, settings
from hypothesis.stateful import run_state_machine_as_test

import fxgen
from fxlab import tracing
from fxlab.passes import fold_constants, split_constants
from fxlab.testing import capture, module_life, on_each_device, valid_inputs
from properties.test_folding import computes_on_weights

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]
# Weights, state and modes are what a life changes.
OPERATORS = [
    "Linear", "Conv1d", "BatchNorm1d", "LayerNorm", "Dropout", "ReLU", "linear", "add", "mul", "matmul", "tanh", "t",
    "sum", "add_", "dropout",
]  # fmt: skip
PROGRAMS = fxgen.programs(grow_to=12, max_ops=14, ops=OPERATORS, device="cuda")
FOLDABLE = PROGRAMS.filter(computes_on_weights)


def folded(program, device):
    gm = capture(program, "fx", device)
    assume(fold_constants(gm).folded)
    return gm


def split(program, device):
    main = split_constants(capture(program, "fx", device))
    assume(any(node.op.startswith("call") for node in main.constant_graph.graph.nodes))
    return main


def traced(program, device):
    net = program.module(device)
    with warnings.catch_warnings(record=True, action="always") as caught:
        trace = tracing.trace(net, valid_inputs(program, device=device)[0])
    assume(not any(warning.category is tracing.TraceWarning for warning in caught))
    # Tracing has run the module once, with its writes.
    for buffer, initial in zip(net.buffers(), program.module(device).buffers()):
        buffer.copy_(initial)
    return trace


@pytest.mark.parametrize(
    ("transform", "programs"),
    [(folded, FOLDABLE), (split, FOLDABLE), (traced, PROGRAMS)],
    ids=["fold", "split", "trace"],
)
def test_at_each_step_it_agrees_with_eager_or_raises(transform, programs, device):
    # Torch saves a graph as source and traces that again, which drops autocast and freezes some draws.
    untouched = None if transform is traced else partial(capture, ir="fx", device=device)
    life = module_life(partial(transform, device=device), programs, device, untouched=untouched)
    run_state_machine_as_test(life, settings=settings(stateful_step_count=8))
