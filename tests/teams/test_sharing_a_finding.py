"""What a finding holds, and what it doesn't."""

import functools
import json
from pathlib import Path

import pytest
import torch
from torch import nn

import fxlab
from tests.engine.support import only, reproduce
from tests.teams.configured import Scaling, closing_over

NEG = only("neg", dtypes=[torch.float32], max_ops=1)
TOKEN = "a_dummy_token"


def first_finding(subject, programs=NEG, **options):
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(subject, programs, **{"ir": "fx", "seed": 0} | options)
    return caught.value.result.findings[0]


@pytest.mark.parametrize(
    "configure",
    [closing_over, lambda config: functools.partial(Scaling, config=config)],
    ids=["closure", "class"],
)
def test_a_reproducer_holds_only_the_settings_that_its_failure_needs(configure):
    finding = first_finding(configure({"token": TOKEN, "factor": 1.75, "customers": {"a_name": 4321}}))
    stored = Path(finding.path).with_suffix(".json").read_text()
    assert json.loads(stored)["script"] == finding.script and not finding.caveat
    assert not any(private in stored for private in (TOKEN, "a_name", "4321", "49.123"))
    heading = finding.script.partition("\nimport")[0].replace("\n# ", " ")
    assert "1.75" in finding.script and "config['factor']" in heading.partition("left empty")[0]
    assert isinstance(reproduce(finding), AssertionError)


def folds_along_the_wrong_dimension(gm):
    for node in gm.graph.find_nodes(op="call_module", target="norm"):
        gm.linear.weight.data *= gm.norm.weight
        node.replace_all_uses_with(node.args[0])


def test_a_finding_says_how_a_weight_changed():
    net = nn.Sequential()
    net.linear, net.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)

    def needs_both(gm):
        if {"linear", "norm"} <= {node.target for node in gm.graph.nodes}:
            folds_along_the_wrong_dimension(gm)

    diff = first_finding(needs_both, None, around=(net.eval(), (torch.ones(2, 3),))).diff
    (line,) = [line for line in diff.splitlines() if line.startswith("!")]
    assert "linear.weight has 9 of its 9 elements changed" in line and "scaled along dimension 1" in line


def test_a_regression_test_is_short_and_passes_once_the_pass_is_fixed(monkeypatch):
    finding = first_finding(Scaling({"token": TOKEN, "factor": 1.75}))
    test = finding.test
    assert not any(private in finding.script for private in (TOKEN, "49.123"))
    assert TOKEN not in test and len([line for line in test.splitlines() if line]) <= 12
    exec(test, namespace := {})
    with pytest.raises(fxlab.Counterexample, match="values: "):
        namespace["test_Scaling_values"]()
    monkeypatch.setattr("tests.teams.configured.scale_negation", lambda gm, config: None)
    namespace["test_Scaling_values"]()
