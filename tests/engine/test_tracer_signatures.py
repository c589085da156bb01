"""Tracers are given functions with every kind of parameter."""

import inspect
from dataclasses import replace

import pytest

from fxlab.subjects.signatures import Signature
from fxlab.subjects.tracer import Tracer
from tests.engine.support import finding_of, only, reproduce


def test_a_signature_is_that_of_its_function():
    function = Signature(1, ["x0", "x1"], ["x2"], optional=True).function(lambda *inputs: inputs)
    assert str(inspect.signature(function)) == "(x0, /, x1, *, x2, option=None)"
    assert function(0, x2=2, x1=1) == (0, 1, 2)


def freezes_keyword_only(root, args, kwargs):
    from fxlab.tracing import trace

    traced = trace(root, args, kwargs)
    parameters = inspect.signature(root).parameters
    frozen = {
        name: x for name, x in kwargs.items() if name in parameters and parameters[name].kind.name == "KEYWORD_ONLY"
    }
    return lambda *args, **kwargs: traced(*args, **kwargs | frozen)


def names_nothing_after_a_slash(root, args, kwargs):
    from fxlab.tracing import trace

    traced = trace(root, args, kwargs)
    return (lambda *args: traced(*args)) if "/" in str(inspect.signature(root)) else traced


@pytest.mark.parametrize(
    ("tracer", "parameters", "error"),
    [(freezes_keyword_only, "*, x", AssertionError), (names_nothing_after_a_slash, "/, x", TypeError)],
)
def test_a_tracer_that_mishandles_a_kind_of_parameter(tracer, parameters, error):
    def with_inputs_only(program):
        leaves = (replace(leaf, kind="input", keyword="*" in parameters) for leaf in program.leaves)
        return replace(program, leaves=tuple(leaves))

    finding = finding_of(Tracer(tracer), only("add", "mul").map(with_inputs_only))
    assert parameters in finding.message
    assert isinstance(reproduce(finding), error)
