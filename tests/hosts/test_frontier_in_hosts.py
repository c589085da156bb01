"""The frontier on passes that ExecuTorch ships."""

import pytest

pytest.importorskip("executorch")

from executorch.backends.transforms.mean_to_sum_div import MeanToSumDiv
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass

from fxlab.judge.wants import stem
from tests.engine.support import search_for


class DropsAfterViews(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        if op == ops.edge.aten.erf.default and args[0].node.target == ops.edge.aten.unsqueeze_copy.default:
            op = ops.edge.aten.tanh.default
        return super().call_operator(op, args, kwargs, meta)


@pytest.mark.parametrize(
    ("subject", "wanted"),
    [
        (MeanToSumDiv, {"mean"}),
        (DropsAfterViews, {"erf", "unsqueeze_copy"}),
        # Arm's base class has a table of its own, and looks up the operators that this pass lists.
        ("executorch.backends.arm._passes:DecomposeAtanPass", {"atan"}),
    ],
)
def test_only_the_pass_itself_is_heeded_and_it_soon_fires(subject, wanted):
    search = search_for(subject)
    search.investigate = lambda *args, **kwargs: None
    fired = []
    judge = search.plan.subject.judge
    search._judge = lambda case: fired.append(verdict := judge(case)) or verdict
    while not any(verdict.fired for verdict in fired):
        assert len(fired) < 40
        search.step()
    frontiers = [
        each.frontier
        for each in (*search.memory.first.real.sources, *search.memory.first.sketched.sources)
        if each.name == "frontier"
    ]
    assert {stem(name) for frontier in frontiers for name in frontier.named} == wanted
