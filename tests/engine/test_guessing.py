"""With no IR given, the search keeps those on which the pass fires."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import fxgen
from fxlab.irs.table import as_ir
from fxlab.reporting.text import grounds
from fxlab.run.driver import drive
from fxlab.search.loop import Search
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan


def searched(subject, steps, **options):
    plan = make_plan(subject, CheckOptions(**options))
    search = Search(replace(plan, irs=(as_ir("export"), as_ir("fx")), irs_are_guesses=True))
    for _, result in zip(range(steps), drive(search, 600)):
        if result.findings:
            break
    return search.finish()


def layers(gm, kind):
    return [node for node in gm.graph.find_nodes(op="call_module") if type(gm.get_submodule(node.target)) is kind]


def sigmoid_as_tanh(gm):
    for node in layers(gm, nn.Sigmoid):
        node.op, node.target = "call_function", torch.tanh


def inlines_sigmoid(gm):
    """It takes only graphs that have no metadata yet."""
    if any("val" in node.meta for node in gm.graph.nodes):
        raise KeyError("target")
    for node in layers(gm, nn.Sigmoid):
        if not ((layer := gm.get_submodule(node.target))._forward_hooks or layer._forward_pre_hooks):
            node.op, node.target = "call_function", torch.sigmoid


def always_raises(gm):
    raise KeyError("target")


def raises_on_a_match(gm):
    if gm.graph.find_nodes(op="call_function", target=torch.ops.aten.neg.default):
        raise KeyError("neg")


def test_a_bug_is_found_on_the_second_guess():
    result = searched(sigmoid_as_tanh, 600)
    assert [(found.kind, found.ir) for found in result.findings] == [("values", "fx")]


def test_an_exception_on_another_kind_of_graph_is_no_finding():
    result = searched(inlines_sigmoid, 250)
    assert not result.findings and not result.inconclusive and result.ir == result.scope.ir == "fx"
    assert "no IR was given, so export, fx were tried, and it fires on fx" in grounds(result)


@pytest.mark.parametrize("subject", [always_raises, raises_on_a_match])
def test_an_exception_is_a_finding_if_the_pass_fires_nowhere(subject):
    assert [found.kind for found in searched(subject, 600).findings] == ["exception"]


@pytest.mark.parametrize(("subject", "ir"), [(sigmoid_as_tanh, "fx"), (always_raises, "export")])
def test_an_example_settles_it_at_once(subject, ir):
    result = searched(subject, 1, around=(nn.Sequential(nn.Sigmoid()), (torch.ones(2),)))
    assert [found.ir for found in result.findings] == [ir]


def respells_relu_and_sweeps(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default):
        if "val" in node.meta:
            node.target = torch.ops.aten.relu
    gm.graph.eliminate_dead_code()


def only_sweeps(gm):
    for node in reversed(gm.graph.nodes):
        if node.op.startswith("call") and not node.users:
            gm.graph.erase_node(node)


WRITES = fxgen.programs(ops=["relu", "add_"], randomness=False, data_dependent=False)


def test_dead_code_elimination_alone_does_not_show_that_a_pass_takes_an_ir():
    assert searched(respells_relu_and_sweeps, 150, programs=WRITES).ir == "export"


def test_a_pass_that_only_removes_nodes_answers_for_them():
    assert searched(only_sweeps, 600, programs=WRITES).findings
