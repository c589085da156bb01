"""Folding a graph that switches autocast or gradients itself."""

import copy

import pytest
import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.passes import fold_constants, split_constants
from fxlab.tracing import trace
from tests.passes.folding_support import Net, X, assert_same, calls, export

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

CAPTURES = {
    "fxlab": lambda net: trace(net, X),
    "pre-dispatch": lambda net: make_fx(net, pre_dispatch=True)(X),
    "export": lambda net: export(net).module(),
}


def inside(m, x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        product = m.w @ m.w
    return x * product + m.w.sin()


def nested(m, x):
    with torch.autocast("cpu"):
        with torch.no_grad():
            first = m.w @ m.w
        with torch.autocast("cpu", enabled=False):
            exact = m.w @ m.w
        second = m.w.t() @ m.w
    return (x * first * exact * second + m.w.sin()).detach()


def switched_off(m, x):
    with torch.autocast("cpu", enabled=False), torch.no_grad():
        return x + m.w.sin()


def in_inference_mode(m, x):
    with torch.inference_mode():
        constant = m.w.sin()
    return x + constant


@pytest.mark.parametrize("ir", CAPTURES)
@pytest.mark.parametrize("body", [inside, nested, switched_off, in_inference_mode])
def test_a_region_keeps_its_meaning_and_the_rest_is_folded(body, ir):
    net = Net(body)
    gm = CAPTURES[ir](copy.deepcopy(net))
    split = split_constants(gm)
    split.refresh()
    assert_same(split, net)
    fold_constants(gm)
    assert_same(gm, net)
    assert "sin" not in calls(gm)


def test_a_child_graph_that_leaves_a_default_changed():
    child, graph = fx.Graph(), fx.Graph()
    child.output(child.call_function(torch.set_default_dtype, (torch.float64,)))
    graph.call_module("child")
    graph.output(graph.call_method("clone", (graph.call_function(torch.ones, (2,)),)))
    assert not fold_constants(fx.GraphModule({"child": fx.GraphModule({}, child)}, graph))


def by_an_intermediate(m, x):
    with torch.enable_grad():
        hidden = (m.w * 2).exp()
        return torch.autograd.grad((hidden * x).sum(), hidden)[0] + m.n.cos()


def by_a_new_leaf(m, x):
    with torch.enable_grad():
        leaf = m.n.sin().requires_grad_()
        (leaf.exp() * x).sum().backward()
    return leaf.grad + m.n.cos()


@pytest.mark.parametrize("body", [by_an_intermediate, by_a_new_leaf])
def test_a_graph_that_takes_gradients_keeps_its_history(body):
    net = Net(body)
    gm = trace(copy.deepcopy(net), X)
    fold_constants(gm)
    assert_same(gm, net)
    assert "cos" not in calls(gm)
