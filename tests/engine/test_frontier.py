"""Growing a pattern by the comparisons that a pass makes. Each pass here only marks what it matches."""

import math
import operator
import pickle
import re
from unittest import mock

import pytest
import torch
from torch import nn

import fxlab
from fxlab.judge.coverage import Coverage, covering
from fxlab.judge.wants import OPERATOR, stem
from tests.engine.support import search_for

aten = torch.ops.aten


def only_user(node):
    return next(iter(node.users)) if len(node.users) == 1 else None


def calls(node, targets):
    return node is not None and node.op == "call_function" and node.target in targets


def four_operators(gm):
    for node in gm.graph.nodes:
        if node.target != aten.cumsum.default or not calls(node.args[0], [aten.erf.default]):
            continue
        if calls(flip := only_user(node), [aten.flip.default]) and calls(only_user(flip), [aten.hypot.default]):
            node.meta["matched"] = True


CHAIN = [aten.sinh.default, aten.tril.default, aten.sinh.default, aten.amax.default]


def loop_over_a_table(gm):
    for first in gm.graph.nodes:
        node = first
        for target in CHAIN:
            if node is None or node.target != target:
                break
            node = only_user(node)
        else:
            first.meta["matched"] = True


def odd_numbers(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.leaky_relu.default):
        value = node.meta["val"]
        if len(node.args) > 1 and node.args[1] == 0.25 + 0.012 and value.dim() == 3 and value.shape[-1] == 17:
            node.meta["matched"] = True


def operator_with_no_rule(gm):
    for node in gm.graph.nodes:
        if node.target is aten.permute_copy.default and calls(only_user(node), [aten.mul.Scalar]):
            node.meta["matched"] = True


def layers_and_methods(gm):
    for node in gm.graph.nodes:
        if node.op == "call_module" and isinstance(gm.get_submodule(node.target), nn.AvgPool2d):
            method = only_user(node)
            if method and method.target == "cosh" and calls(only_user(method), [operator.truediv]):
                node.meta["matched"] = True


def programs_until_it_fires(subject, most, ir="export", **options):
    search = search_for(subject, ir=ir, **options)
    while (count := search.result.sketched + search.result.tried) < most:
        search.step()
        if search.memory.first.sketched.state.corpus.recent or search.memory.first.real.state.corpus.recent:
            return count
    return None


@pytest.mark.parametrize(
    ("subject", "ir"),
    [
        (four_operators, "export"),
        (loop_over_a_table, "export"),
        (odd_numbers, "export"),
        (operator_with_no_rule, "export"),
        (layers_and_methods, "fx"),
    ],
)
def test_a_pattern_in_no_idiom_is_reached(subject, ir):
    # About one seed in eight loses its way to the pattern of layers.
    assert any(programs_until_it_fires(subject, 250, ir, seed=seed) for seed in (0, 1))


def test_it_is_the_frontier_that_reaches_it():
    assert programs_until_it_fires(four_operators, 50, without="frontier") is None


def wanted_by(subject, function=torch.tanh):
    gm = torch.fx.experimental.proxy_tensor.make_fx(lambda x: function(x))(torch.ones(2))
    with covering({__file__}, seen := Coverage(), gm.graph):
        subject(gm)
    return {stem(name) for want in seen.wants if want.subject == OPERATOR for name in want.wanted}


class ByProperty:
    reads = 0

    @property
    def targets(self):
        self.reads += 1
        return [aten.pow.Tensor_Scalar]

    def __call__(self, gm):
        return [node.target in self.targets for node in gm.graph.nodes]


def test_a_property_is_read_only_by_the_pass():
    assert wanted_by(subject := ByProperty()) == {"pow"}
    assert subject.reads == 3


class Table:
    permute, cat = [aten.permute.default], [aten.cat.default]


HANDLERS = {aten.erf.default: print, aten.slice_copy.Tensor: print}


def by_match(gm):
    for node in gm.graph.nodes:
        match node.target:
            case aten.cos.default | aten.sin.default:
                return


@pytest.mark.parametrize(
    ("subject", "wanted"),
    [
        (lambda gm: [node.target in Table.permute for node in gm.graph.nodes], {"permute"}),
        (lambda gm: [HANDLERS.get(node.target) for node in gm.graph.nodes], {"erf", "slice_copy"}),
        (lambda gm: [aten.cos.default == node.target for node in gm.graph.nodes], {"cos"}),
        (lambda gm: ["softmax" in str(node.target) for node in gm.graph.nodes], {"softmax"}),
        (by_match, {"cos", "sin"}),
    ],
)
def test_each_way_of_naming_an_operator_is_understood(subject, wanted):
    assert wanted_by(subject) == wanted


def test_watching_uses_up_no_iterator_and_adds_no_guard():
    gm = torch.fx.experimental.proxy_tensor.make_fx(lambda x: x.tanh(), tracing_mode="symbolic")(torch.ones(5))
    nodes = iter(gm.graph.nodes)
    with covering({__file__}, Coverage(), gm.graph):
        (lambda: next(nodes).target == aten.cos.default)()
        size = (tanh := next(nodes)).meta["val"].shape[0]
        (lambda: size is Ellipsis or size % 4 is Ellipsis)()
    assert tanh.target is aten.tanh.default and not size.node.shape_env.guards


def wants_the_impossible(gm):
    for node in gm.graph.nodes:
        if node.target is aten.mm.default and calls(only_user(node), [aten.relu.default]):  # noqa: SIM102
            if node.meta["val"].shape[0] > 10**9:  # stops here
                node.meta["matched"] = True


def test_never_fired_says_how_far_the_pass_got():
    with pytest.raises(fxlab.NeverFired) as caught, mock.patch("fxlab.api._effort", lambda *_: (3, math.inf)):
        fxlab.check_pass(wants_the_impossible, ir="export", seed=0)
    line = wants_the_impossible.__code__.co_firstlineno + 3
    assert re.search(rf"matched mm, relu, and got as far as \S*test_frontier.py:{line} .*stops here", str(caught.value))


def test_a_search_goes_on_alike_after_its_memory_has_been_pickled():
    def sources(pickling):
        search, seen = search_for(four_operators), []
        judge = search.plan.subject.judge
        search._judge = lambda case: seen.append(case.program.source()) or pickle.loads(pickle.dumps(judge(case)))
        for _ in range(30):
            search.step()
            search.memory = pickle.loads(pickle.dumps(search.memory)) if pickling else search.memory
        return seen

    assert sources(True) == sources(False)


def test_a_comparison_with_an_empty_table_wants_nothing():
    def among_none(gm, ranks=()):
        for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
            if node.meta["val"].dim() in ranks:
                node.meta["matched"] = True

    assert programs_until_it_fires(among_none, 15) is None
