"""The caller's say in folding: what is impure, what is stored and what replaces it, tags, and the log."""

import logging

import pytest
import torch

from fxlab.passes import fold_constants, split_constants, tag_constants
from tests.passes.folding_support import CAPTURES, Net, assert_same, callable_of, calls, trace
from tests.passes.test_fold import scaled, snapshot

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def test_an_impure_call_is_neither_folded_nor_removed():
    def body(m, x):
        return [x.exp(), x.cos(), scaled(m, x)][-1]

    gm, options = trace(Net(body)), {"impure_fn": lambda node: node.target == "exp"}
    assert calls(split_constants(gm, **options)) == ["exp", "exp", "add"]
    assert fold_constants(gm, **options).folded == ("mul",)
    assert calls(gm) == ["exp", "exp", "add"]


def test_a_tensor_that_may_not_be_stored_still_leads_to_others():
    net = Net(lambda m, x: x + (m.w * 2).double() + m.w.double().sum().float())
    gm = trace(net)
    fold_constants(gm, storable_fn=lambda node, tensor: tensor.dtype is not torch.float64)
    assert calls(gm) == ["double", "add", "add"]
    assert_same(gm, net)


def uniform_as_full(node, tensor):
    if (tensor == tensor.flatten()[0]).all():
        return node.graph.call_function(torch.ops.aten.full.default, (list(tensor.shape), tensor.flatten()[0].item()))
    return tensor.t().contiguous().t()


@pytest.mark.parametrize("ir", ["fx", "program"])
def test_a_replacement_is_a_new_node_or_another_tensor(ir):
    net = Net(lambda m, x: x * (m.w * 0 + 2) + m.w.exp())
    captured = CAPTURES[ir](net)
    assert fold_constants(captured, replacement_fn=uniform_as_full).buffers.keys() == {"exp"}
    module = callable_of(captured)
    assert calls(module) == ["full", "mul", "add"]
    assert [buffer.stride() for buffer in module.buffers()] == [(1, 3)]
    assert_same(module, net)


@pytest.mark.parametrize("ir", ["fx", "program"])
@pytest.mark.parametrize(
    ("replace", "error"),
    [
        (lambda node, _: node.graph.call_function(torch.exp, node.args), "'mul', which is being folded away"),
        (lambda node, _: [node.graph.call_function(torch.ones, (1,))], "must return a new node"),
        (lambda node, _: node, "must return a new node"),
    ],
)
def test_a_bad_replacement_leaves_the_graph_as_it_was(replace, error, ir):
    captured = CAPTURES[ir](Net(scaled))
    before = snapshot(captured)
    with pytest.raises((TypeError, ValueError), match=error):
        fold_constants(captured, replacement_fn=replace)
    assert snapshot(captured) == before


@pytest.mark.parametrize(("ir", "weight"), [("fx", "w"), ("program", "p_w")])
def test_tagging_changes_only_the_tags(ir, weight):
    captured = CAPTURES[ir](Net(scaled))
    code = str(captured.graph)
    assert tag_constants(captured) == (weight, "mul", "exp")
    assert [node.meta["partition"] for node in captured.graph.nodes][-4:] == ["constant", "constant", "main", "main"]
    assert str(captured.graph) == code


def test_the_log_says_why_a_call_stays(caplog):
    with caplog.at_level(logging.DEBUG, "fxlab.passes.folding"):
        fold_constants(trace(Net(scaled)), constraint_fn=lambda node: node.target != "exp")
    assert "exp is not folded: constraint_fn refused it" in caplog.messages
    assert "folded=('mul',)" in caplog.messages[-1]
