"""A trace is a start: saved, folded, propagated or exported, it still does what eager does."""

import io
import warnings

import pytest
import torch
from hypothesis import Phase, assume, given, settings

from fxlab.passes import fold_constants, propagate_shapes
from fxlab.testing import on_each_device
from fxlab.tracing import trace
from properties.wrapping import wrapped_programs

pytestmark = pytest.mark.filterwarnings("ignore")


def outcomes(module, wrapped, device, *, gradients=True):
    """The results of three calls in a row, each with its gradient for the first argument."""
    torch.manual_seed(0)
    found = []
    for gain in (1.0, -2.0, 0.5):
        args = wrapped.example(device, gain)
        number, results = module(*args)
        found.append((number, [each.clone() for each in results], gradients and torch.autograd.grad(number, args[0])))
    return found


def eager_and_traced(wrapped, device):
    """Two copies of the module that have each run once, since tracing is a real run."""
    eager = wrapped.module(device)
    try:
        torch.manual_seed(0)
        eager(*wrapped.example(device))
    except RuntimeError:  # autocast gives some operators dtypes that they refuse
        assume("autocast" not in wrapped.wrappers)
        raise
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        return eager, trace(wrapped.module(device), wrapped.example(device))


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def reloaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def check_saving(wrapped, device, subject=lambda traced: traced):
    eager, traced = eager_and_traced(wrapped, device)
    assert_same(outcomes(reloaded(subject(traced)), wrapped, device), outcomes(eager, wrapped, device))


def check_folding(wrapped, device, subject=lambda traced: traced):
    eager, traced = eager_and_traced(wrapped, device)
    fold_constants(subject(traced))
    assert_same(outcomes(reloaded(traced), wrapped, device), outcomes(eager, wrapped, device))


def check_propagation(wrapped, device, mode="fake", subject=lambda traced: traced):
    eager, traced = eager_and_traced(wrapped, device)
    _, fakes = propagate_shapes(subject(traced), wrapped.example(device), mode=mode)
    expected = outcomes(eager, wrapped, device)
    assert [(each.shape, each.dtype) for each in fakes] == [(each.shape, each.dtype) for each in expected[0][1]]
    assert_same(outcomes(traced, wrapped, device), expected)


def check_export(wrapped, device, subject=lambda traced: traced):
    eager, traced = eager_and_traced(wrapped, device)
    exported = torch.export.export(subject(traced), wrapped.example(device)).module()
    assert_same(*(outcomes(module, wrapped, device, gradients=False) for module in (exported, eager)))


# Sizes that depend on data have no value to compare, and export has its own limits on them.
STATIC = wrapped_programs(data_dependent=False)
EXPORTABLE = wrapped_programs(state=False, data_dependent=False)


@on_each_device()
@given(wrapped=wrapped_programs())
def test_a_saved_trace_matches_eager(device, wrapped):
    check_saving(wrapped, device)


@on_each_device()
@given(wrapped=wrapped_programs())
def test_a_folded_trace_matches_eager(device, wrapped):
    check_folding(wrapped, device)


@on_each_device()
@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
@given(wrapped=STATIC)
def test_propagation_gives_eagers_shapes_and_leaves_the_trace_as_it_was(device, mode, wrapped):
    check_propagation(wrapped, device, mode)


@on_each_device()
@given(wrapped=EXPORTABLE)
def test_an_exported_trace_matches_eager(device, wrapped):
    check_export(wrapped, device)


def without(*names):
    """Breaks a trace by taking out the calls of these names."""

    def broken(traced):
        for node in reversed(traced.graph.nodes):
            if getattr(node.target, "__name__", None) in names:
                traced.graph.erase_node(node)
        traced.recompile()
        return traced

    return broken


@pytest.mark.parametrize(
    ("check", "programs", "broken"),
    [
        (check_saving, wrapped_programs(), without("update", "replace_items")),
        (check_folding, wrapped_programs(), without("enter_mode", "exit_mode")),
        (check_propagation, STATIC, without("enter_mode", "exit_mode")),
        (check_export, EXPORTABLE, without("enter_mode", "exit_mode")),
    ],
)
def test_each_property_fails_on_a_broken_subject(check, programs, broken):
    @settings(max_examples=200, phases=[Phase.generate], derandomize=True, database=None, report_multiple_bugs=False)
    @given(programs)
    def holds(wrapped):
        check(wrapped, "cpu", subject=broken)

    with pytest.raises(AssertionError):
        holds()
