"""A seeded sample of the sweep. `make sweep` runs all of it."""

import subprocess
import sys
from pathlib import Path

import torch

from fxlab.passes._folding import _operators
from fxlab.passes._shapes import answers, stride_rules
from tests.sweep import check_folding, check_shapes
from tests.sweep.cases import case_of
from tests.sweep.graphs import graphs

ROOT = Path(__file__).parents[2]


def sweep(*options):
    command = [sys.executable, "-m", "tests.sweep", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_sample_of_operators_and_modules():
    result = sweep("--entries", "12", "--samples", "1")
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_level_is_captured():
    """A capture that raises is passed over, so a broken one would hide."""
    case = case_of("bilinear", torch.nn.Bilinear(2, 2, 2), (torch.ones(3, 2), torch.ones(3, 2)), {})
    assert [level for level, _ in graphs(case)] == ["call", "torch", "composite", "aten"]


def test_a_missing_stride_correction_is_found(monkeypatch):
    case = case_of("logsigmoid", torch.nn.functional.logsigmoid, (torch.ones(3, 4).t(),), {})
    assert not list(check_shapes.check(case))
    monkeypatch.setattr(stride_rules, "_is_on_cpu", lambda call: False)
    monkeypatch.setattr(answers, "_KEPT", {})
    assert any("strides" in fault for fault in check_shapes.check(case))


def test_a_frozen_random_call_is_found(monkeypatch):
    case = case_of("rand_like", torch.rand_like, (torch.ones(3),), {})
    assert not list(check_folding.check(case))
    monkeypatch.setattr(_operators._Signature, "is_off", lambda *_: True)
    assert list(check_folding.check(case))
