"""Which nodes a finding's drawing marks, and where it puts them."""

import copy
import operator
from dataclasses import replace
from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.judge.outlining import MOST_NODES, outline
from fxlab.judge.twins import changed_nodes
from fxlab.reporting.drawing import draw
from fxlab.reporting.layout import lay_out
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan


def marked(before, after):
    graphs = [each if isinstance(each, fx.GraphModule) else fx.symbolic_trace(each) for each in (before, after)]
    changed = changed_nodes(*graphs)
    return [[node.name for node in gm.graph.nodes if node in changed] for gm in graphs]


def write_then_read(x, y):
    x.add_(1)
    return y.sin(), x


def read_then_write(x, y):
    read = y.sin()
    x.add_(1)
    return read, x


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param(lambda x: x.sin().cos(), lambda x: x.sin().cos(), [[], []], id="nothing"),
        pytest.param(
            lambda x, y: (x + -y).relu().sin(), lambda x, y: (x - y).relu().sin(), [["neg", "add"], ["sub"]], id="fused"
        ),
        pytest.param(lambda x: (x * 2).sin(), lambda x: (x * 2.0).sin(), [["mul"], ["mul"]], id="a literal"),
        pytest.param(lambda x, y: (x - y).sin(), lambda x, y: (y - x).sin(), [["sub"], ["sub"]], id="swapped operands"),
        pytest.param(
            lambda x, y: (x.relu(), y.relu()),
            lambda x, y: (x, y.relu()),
            [["relu", "output"], ["output"]],
            id="renamed",
        ),
        pytest.param(
            lambda x, y: torch.nn.functional.silu(x) * y.neg(),
            lambda x, y: (x * x.sigmoid()) * torch.neg(y),
            [["silu", "neg"], ["sigmoid", "mul", "neg"]],
            id="a new node takes an old one's name",
        ),
        pytest.param(write_then_read, read_then_write, [["sin"], ["sin"]], id="moved"),
    ],
)
def test_only_what_the_pass_touched_is_marked(before, after, expected):
    assert marked(before, after) == expected


def test_a_weight_that_was_edited_in_place_is_marked():
    before = make_fx(torch.nn.Linear(2, 2, bias=False))(torch.ones(1, 2))
    after = copy.deepcopy(before)
    next(after.parameters()).data.neg_()
    assert marked(before, after) == [["_param_constant0"]] * 2


def test_a_large_graph_keeps_the_surroundings_of_the_change():
    graph = fx.Graph()
    nodes = [graph.placeholder("x")]
    for _ in range(500):
        nodes.append(graph.call_function(operator.neg, (nodes[-1],)))
    graph.output(nodes[-1])
    kept = outline(fx.GraphModule({}, graph), {nodes[300]}, nodes[301].name)
    assert (len(kept.nodes), kept.omitted) == (MOST_NODES, 502 - MOST_NODES)
    assert {node.name for node in nodes[290:310]} <= {node.name for node in kept.nodes}
    assert [node.name for node in kept.nodes if node.changed or node.diverges] == [nodes[300].name, nodes[301].name]


def test_a_graph_with_a_cycle_can_be_drawn():
    broken = outline(fx.symbolic_trace(lambda x: x.sin().cos()))
    broken.nodes[1].inputs = ["cos", "sin", "absent"]
    assert len(draw(broken).paths) == 2


@given(st.lists(st.tuples(st.integers(20, 200), st.sets(st.integers(0, 30), max_size=3)), min_size=1, max_size=30))
def test_boxes_never_overlap_and_edges_point_down(nodes):
    inputs = [[source for source in sources if source < index] for index, (_, sources) in enumerate(nodes)]
    layout = lay_out([(width, 40) for width, _ in nodes], inputs)
    for a, b in combinations(layout.boxes, 2):
        assert abs(a.top - b.top) > 40 or abs(a.x - b.x) > (a.width + b.width) / 2
    assert all(box.width / 2 < box.x < layout.width - box.width / 2 for box in layout.boxes)
    assert len(layout.edges) == sum(map(len, inputs))
    for edge in layout.edges:
        assert [y for _, y in edge] == sorted(y for _, y in edge)
        assert not any(box.top == y and abs(box.x - x) < box.width / 2 for x, y in edge[1:-1] for box in layout.boxes)


class Doubled(torch.nn.Module):
    def forward(self, x):
        return x.sin() * 2


def sin_to_cos(graph):
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default):
        node.target = torch.ops.aten.cos.default


def raises(gm):
    raise ValueError


def explained(broken, ir):
    plan = make_plan(broken, CheckOptions(ir, around=(Doubled(), (torch.ones(3),))))
    case = plan.case(plan.examples[0], plan.irs[0])
    return plan.subject.judge(replace(case, explain=True)).explanation


@pytest.mark.parametrize("ir", ["export", "post-grad"])
def test_a_finding_has_both_graphs(ir):
    found = explained(sin_to_cos, ir)
    changed = [[node.target for node in graph.nodes if node.changed] for graph in (found.before, found.after)]
    assert changed == [["sin"], ["cos"]]


def test_a_pass_that_raises_has_the_graph_that_it_was_given():
    found = explained(raises, "export")
    assert [node.target for node in found.before.nodes] == ["x0", "sin", "mul.Tensor", "output"] and found.after is None
