"""Graphs as earlier passes leave them, and the share of real captures."""

import re
from dataclasses import replace

import pytest
import torch

from fxlab.findings.replaying import restored
from fxlab.judge.earlier import fold_weights, merge_repeated_calls
from tests.engine.support import finding_of, only, reproduce, search_for

aten = torch.ops.aten


class TwoProducts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)

    def forward(self, x):
        return self.layer(x) * self.layer(x + 1) + torch.rand_like(x) * 0 * torch.rand_like(x)


@pytest.mark.parametrize("lifted", [True, False])
@pytest.mark.parametrize(("prepare", "left"), [(fold_weights, 0), (merge_repeated_calls, 1)])
def test_a_prepared_graph_is_shorter_and_right(prepare, left, lifted):
    net, x = TwoProducts(), torch.randn(2, 3)
    program = torch.export.export(net, (x,)).run_decompositions()
    prepare(target := program if lifted else program.module())
    targets = [node.target for node in target.graph.nodes]
    assert (targets.count(aten.permute.default), targets.count(aten.rand_like.default)) == (left, 2)
    gm = target.module() if lifted else target
    gm.recompile()
    torch.testing.assert_close(gm(x), net(x))


def assumes_the_transpose(gm):
    """Every product that comes from a Linear layer has its weight transposed, until constants are folded."""
    for node in gm.graph.find_nodes(op="call_function", target=aten.addmm.default):
        bias, x, weight = node.args
        node.target = aten.linear.default
        node.args = x, weight.args[0] if weight.target in (aten.permute.default, aten.t.default) else weight, bias


def stores_one_factor(gm):
    """It takes one product at a time, and gives the same name to the factor each time."""
    for node in gm.graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        if isinstance(node.args[1], float):
            gm.register_buffer("factor", torch.tensor(node.args[1]), persistent=False)
            with gm.graph.inserting_before(node):
                node.update_arg(1, gm.graph.get_attr("factor"))
            return


@pytest.mark.parametrize(
    ("subject", "op", "way"), [(assumes_the_transpose, "Linear", "folded"), (stores_one_factor, "mul", "again")]
)
def test_a_bug_that_needs_an_earlier_pass_is_found_and_reproduced(subject, op, way):
    programs = only(op, max_ops=2, finite=True, dtypes=[torch.float32])
    finding = finding_of(subject, programs, ir="aten")
    assert finding.replay["earlier"] == way and re.match("once constants|on a graph that has been", finding.message)
    assert not finding.caveat and reproduce(finding)
    search = search_for(subject, programs, ir="aten")
    case = restored(finding.replay, lambda program: search.plan.case(program, search.plan.irs[0]))
    assert search.judge(case).failed


def test_sketches_do_not_starve_a_slow_pass():
    search = search_for(lambda gm: None)
    judge = search.plan.subject.judge
    search._judge = lambda case: replace(judge(case), seconds={"pass": 0.6})
    for _ in range(12):
        search.step()
    assert search.result.tried >= 4
