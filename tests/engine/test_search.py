"""What the search learns from a pass."""

import operator

import torch

from tests.engine.support import search_for

aten = torch.ops.aten


def marks_negated_sums(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        if getattr(node.args[0], "target", None) is aten.cumsum.default:
            node.meta["marked"] = True


def test_a_program_that_fires_is_trimmed_to_the_pattern():
    search = search_for(marks_negated_sums)
    while not (cores := search.memory.sketched.corpus.cores):
        assert search.result.sketched < 200
        search.step()
    assert [step.op for step in cores[0].program.steps] == ["cumsum", "neg"]


def test_python_operators_name_scalars_in_aten_graphs_and_tensors_in_torch_ones():
    def compares(gm):
        return bool(gm.graph.find_nodes(op="call_function", target=operator.le))

    assert search_for(compares, ir="export").plan.aim.focus.main_ops == {"check"}
    assert "le" in search_for(compares, ir="fx").plan.aim.focus.main_ops
