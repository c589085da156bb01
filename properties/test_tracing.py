"""What a tracer must do."""

import warnings

import pytest
from hypothesis import assume, event, given, target

import fxgen
import fxlab
from fxlab import tracing
from fxlab.testing import breaking_inputs, on_each_device, valid_inputs

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]
# What can run on CUDA can run on the CPU too.
PROGRAMS = fxgen.programs(grow_to=3, device="cuda")
CHECKED = fxgen.programs(grow_to=10, ops=["item", "size", "check", "cond", "scale_by_size"]).filter(
    lambda program: breaking_inputs(program)
)


def trace_without_warning(trace, net, args, **options):
    """A tracer that has frozen a value says so, and then promises nothing about other inputs."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        traced = trace(net, args, **options)
    assume(not any(warning.category is tracing.TraceWarning for warning in caught))
    return traced


@pytest.mark.parametrize("force_outplace", [False, True])
@pytest.mark.parametrize("trace", [tracing.trace])
@given(program=PROGRAMS)
def test_a_trace_replays_like_eager_on_other_values_and_sizes(trace, force_outplace, device, program):
    net, (example, *others) = program.module(device), valid_inputs(program, device=device)

    traced = trace_without_warning(trace, net, example, force_outplace=force_outplace)

    results = [fxlab.assert_equivalent(net, traced, args) for args in others]
    assume(any(result.judged_share for result in results))
    target(len(program), label="operators")
    event("with other sizes", len(others) > 1)


@pytest.mark.parametrize("trace", [tracing.trace])
@given(program=PROGRAMS)
def test_a_trace_takes_its_arguments_by_keyword_too(trace, device, program):
    net, (example, args, *_) = program.module(device), valid_inputs(program, device=device)

    traced = trace_without_warning(trace, net, example)

    kwargs = {f"x{position}": value for position, value in reversed(list(enumerate(args)))}
    assume(fxlab.assert_equivalent(net, traced, (), kwargs).judged_share)
    target(len(kwargs), label="arguments")


@pytest.mark.parametrize("trace", [tracing.trace])
@given(program=CHECKED)
def test_a_trace_keeps_the_programs_checks(trace, device, program):
    net, (example, *_) = program.module(device), valid_inputs(program, device=device)

    traced = trace(net, example)

    for args in breaking_inputs(program, device=device):
        with pytest.raises(RuntimeError):
            net(*args)
        with pytest.raises(RuntimeError):
            traced(*args)
