"""A pass that stops firing once it has been used fails. One that minds a spelling or a symbolic size is told so."""

import pytest
import torch

from fxlab.reporting.text import grounds
from tests.engine.support import finding_of, only, reproduce, result_after, search_for

aten = torch.ops.aten
_SEEN = set()


class Respells:
    def __init__(self, remembers=True):
        self.remembers, self.matches = remembers, None

    def __call__(self, gm):
        if self.matches is None or not self.remembers:
            self.matches = gm.graph.find_nodes(op="call_function", target=aten.neg.default)
        for node in self.matches:
            node.target = aten.negative.default


def once_for_each_graph(gm):
    if gm.code not in _SEEN:
        _SEEN.add(gm.code)
        Respells()(gm)


@pytest.mark.parametrize("subject", [Respells, Respells(), once_for_each_graph])
def test_a_pass_that_keeps_state_fails_with_a_reproducer(subject):
    finding = finding_of(subject, only("neg", "tanh", "add"), ir="export", budget=60)
    assert finding.kind == "reuse" and "a second run on the same graph gives" in finding.message and not finding.caveat
    if subject is Respells:
        assert "keeps state" in str(reproduce(finding))


def test_one_that_starts_afresh_passes():
    def reused_twice(result):
        return "reuse" in result.sources and result.sources["reuse"].programs > 1

    result = result_after(search_for(Respells(remembers=False), only("neg", "tanh"), ir="export"), 15, reused_twice)
    assert result.sources["reuse"].programs and not result.findings


def test_the_oracle_can_be_waived():
    result = result_after(search_for(Respells(), only("neg", "tanh"), ir="export", allow="reuse"), 6)
    assert "reuse" not in result.sources and not result.findings


def on_fixed_sizes(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        if all(type(size) is int for size in node.meta["val"].shape):
            node.target = aten.negative.default


def only_the_function(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.tanh):
        node.op, node.target = "call_method", "tanh"


@pytest.mark.parametrize(
    ("subject", "ir", "told"),
    [(on_fixed_sizes, "export", "with fixed sizes, but not if one is symbolic"), (only_the_function, "fx", ".tanh()")],
)
def test_a_lost_rewrite_is_told_and_fails_nothing(subject, ir, told):
    search = search_for(subject, only("neg", "tanh", symbolic=True), ir=ir)
    while not search.finish().lost_rewrites:
        assert search.result.tried < 300
        search.step()
    assert any(told in line for line in grounds(search.result)) and not search.result.findings
