"""A budget is a deadline, a wrong result ends a check, and so does an error that repeats."""

from unittest import mock

import pytest
import torch

import fxlab
from fxlab import timing
from fxlab.reporting import progress
from fxlab.run import driver
from fxlab.subjects.subject import Subject
from tests.engine.support import finding_of
from tests.engine.test_sources import drops_negation


def test_a_failure_past_the_grace_is_reported_unshrunk(monkeypatch):
    shrunk = finding_of(drops_negation, around=example(), budget=60)
    monkeypatch.setattr(driver, "GRACE", -120)
    monkeypatch.setenv("FXLAB_DIR", f"{shrunk.path}.other")
    late = finding_of(drops_negation, around=example(), budget=60)
    assert shrunk.operators == 1 and late.operators == 4 and not timing.deadline.has_passed()


def example():
    class Chain(torch.nn.Module):
        def forward(self, x):
            return x.tanh().neg().sin().exp()

    return Chain(), (torch.ones(3),)


def test_nothing_is_tried_after_a_wrong_result():
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(drops_negation, around=example(), ir="export", budget=60, seed=0)
    assert caught.value.result.tried <= 2 and not caught.value.result.sketched


def test_an_error_that_repeats_stops_the_check_with_its_cause():
    failing = mock.patch.object(Subject, "judge", side_effect=TypeError("unhashable type"))
    with failing, pytest.warns(UserWarning), pytest.raises(fxlab.NeverFired) as caught:
        fxlab.check_pass(drops_negation, budget="1h", seed=0)
    assert "repeats on every program (TypeError: unhashable type)" in str(caught.value)
    assert caught.value.result.tried == 8


def test_a_long_step_shows_progress(monkeypatch, capfd):
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    finding_of(drops_negation, around=example())
    said = capfd.readouterr().err
    assert "drops_negation, judging your example" in said and "shrinking a program of" in said
