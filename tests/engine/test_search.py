"""What the search learns from a pass."""

import operator

import torch

from fxlab.engine.context import Request
from fxlab.engine.job import Job
from fxlab.engine.plan import SKETCH, plans
from fxlab.engine.search import Search
from fxlab.engine.trial import run_trial
from fxlab.subjects.loading import as_subject

aten = torch.ops.aten


def plan_for(fn, ir="export"):
    (plan,) = plans(Job((as_subject(fn),), ir))
    return plan


def marks_negated_sums(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        if getattr(node.args[0], "target", None) is aten.cumsum.default:
            node.meta["marked"] = True


def test_a_program_that_fires_is_trimmed_to_the_pattern():
    plan, search = plan_for(marks_negated_sums), Search("0", static=True)
    while not search.corpus.cores:
        assert search.count < 200
        program = search.next(plan, "export")
        search.learn(plan, program, run_trial(plan, Request(0, program, SKETCH + "export")))
    assert [step.op for step in search.corpus.cores[0].program.steps] == ["cumsum", "neg"]


def test_python_operators_name_scalars_in_aten_graphs_and_tensors_in_torch_ones():
    def compares(gm):
        return bool(gm.graph.find_nodes(op="call_function", target=operator.le))

    assert plan_for(compares, "export").focus.main_ops == {"check"}
    assert "le" in plan_for(compares, "fx").focus.main_ops
