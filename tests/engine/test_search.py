"""What the search learns from a pass."""

import operator
import random
import re

import pytest
import torch

import fxlab
from fxlab.search.corpus import Entry
from fxlab.search.fixed_programs import real_models
from tests.engine.support import only, search_for

aten = torch.ops.aten


def marks_negated_sums(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        if getattr(node.args[0], "target", None) is aten.cumsum.default:
            node.meta["marked"] = True


def test_a_program_that_fires_is_trimmed_to_the_pattern():
    search = search_for(marks_negated_sums)
    while not (cores := search.memory.first.sketched.state.corpus.cores):
        assert search.result.sketched < 200
        search.step()
    assert [step.op for step in cores[0].program.steps] == ["cumsum", "neg"]


def test_python_operators_name_scalars_in_aten_graphs_and_tensors_in_torch_ones():
    def compares(gm):
        return bool(gm.graph.find_nodes(op="call_function", target=operator.le))

    assert search_for(compares, ir="export").plan.aim.focus.main_ops == {"check"}
    assert "le" in search_for(compares, ir="fx").plan.aim.focus.main_ops


def wants_two_odd_arguments(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.round.decimals):
        source = node.args[0]
        if source.target is aten.cumsum.default:
            node.meta["both"] = node.kwargs["decimals"] < 0 and "dtype" in source.kwargs


def test_stacked_edits_change_two_arguments_at_once():
    search, stacked = search_for(wants_two_odd_arguments, ir="export"), []
    observe = search.memory.first.sketched.observe

    def noting(turn, candidate, verdict):
        stacked.extend([candidate.program.source()] * (candidate.origin == "stacking"))
        observe(turn, candidate, verdict)

    search.memory.first.sketched.observe = noting
    while not any("decimals=-" in source and re.search(r"cumsum\(.*dtype=", source) for source in stacked):
        assert search.result.sketched < 8000
        search.step()


_LIBRARY = torch.library.Library("fxlab_test_device", "DEF")
_LIBRARY.define("tanh(Tensor x) -> Tensor")
_LIBRARY.impl("tanh", torch.empty_like, "Meta")


def test_a_rewrite_that_only_its_device_can_run_is_neither_red_nor_green(effort):
    def lowers(gm):
        for node in gm.graph.find_nodes(op="call_function", target=aten.tanh.default):
            node.target = torch.ops.fxlab_test_device.tanh.default

    effort(1)
    with pytest.raises(fxlab.NeverFired, match="has no kernel on cpu: fxlab_test_device.tanh"):
        fxlab.check_pass(lowers, only("tanh", "neg", "abs"), seed=0)


def doubles_weights(gm):
    """`linear(x, w) * 2` becomes `linear(x, 2 * w)`. It forgets the bias, and any other user of the weight."""
    for node in gm.graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        layer = node.args[0]
        if layer.target is aten.linear.default and layer.args[1].op == "get_attr" and len(layer.users) == 1:
            operator.attrgetter(layer.args[1].target)(gm).data.mul_(node.args[1])
            node.replace_all_uses_with(layer)
            gm.graph.erase_node(node)


class Doubled(torch.nn.Module):
    def __init__(self, calls, bias):
        super().__init__()
        self.calls, self.layer = calls, torch.nn.Linear(3, 3, bias=bias)

    def forward(self, x):
        return self.layer(x) * 2, *[self.layer(x.neg()) for _ in range(self.calls - 1)]


def test_a_repeat_that_needs_more_than_the_reported_failure_is_another_finding():
    examples = [(Doubled(1, bias=True), (torch.ones(2, 3),)), (Doubled(2, bias=False), (torch.ones(2, 3),))]
    search = search_for(doubles_weights, around=examples, allow=("state",))
    biased, shared = (search.plan.case(search.plan.examples[index], search.plan.irs[0]) for index in range(2))
    search.check(biased)
    verdict, triage = search.judge(shared), search.triage
    assert triage.is_repeat(shared, verdict) and triage.deserves_a_second_look(shared, verdict)
    assert not triage.deserves_a_second_look(biased, search.judge(biased))
    for case in (shared, shared, biased):
        search.check(case, is_suspect=True)
    assert ["a shared weight" in finding.cause.needs for finding in search.result.findings] == [False, True]


def respells_views(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.view.default):
        node.target = aten.reshape.default


def test_a_pattern_with_a_small_graph_takes_over_from_one_that_a_capture_takes_apart():
    search = search_for(respells_views, only("MultiheadAttention", "reshape", "view"), ir="aten", without=["frontier"])
    corpus, attention = search.memory.first.sketched.state.corpus, real_models()["masked attention"]
    corpus.cores.append(costly := Entry(attention, True, graph_size=30))
    while len(corpus.cores) < 2:
        assert search.result.sketched < 200
        search.step()
    assert corpus.cores[1].cost < 4 < costly.cost
    assert [corpus.parent(random.Random(seed)) for seed in range(100)].count(costly) < 3


def test_known_irs_share_the_time_by_how_often_each_is_named():
    search = search_for(fxlab.Subject(respells_views, irs=["aten", "fx", "fx"]), only("view", "neg"))
    for _ in range(60):
        search.step()
    spent = search.record.irs.spent
    assert abs(spent["fx"] / 2 - spent["aten"]) <= search.plan.irs[0].cost
