"""TICO's real passes, with no glue."""

import pytest
import torch

pytest.importorskip("tico")

from tico.passes.lower_pow2_to_mul import LowerPow2ToMul
from tico.passes.remove_redundant_reshape import RemoveRedundantReshapePattern4
from tico.utils.errors import NotYetSupportedError
from tico.utils.passes import PassBase, PassManager, PassResult

from fxlab.judge.verdict import Status
from fxlab.oracles.mismatch import Symptom
from fxlab.search.fixed_programs import _stack
from tests.engine.support import judged, run_reproducer

pytestmark = pytest.mark.filterwarnings("ignore")


class DropBias(PassBase):
    def call(self, exported_program):
        linears = exported_program.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
        biased = [node for node in linears if len(node.args) == 3]
        for node in biased[:1]:
            node.args = node.args[:2]
        return PassResult(bool(biased))


class Declines(PassBase):
    def call(self, exported_program):
        raise NotYetSupportedError("no graph is")


@pytest.mark.parametrize("sketch", [False, True], ids=["captured", "sketched"])
@pytest.mark.parametrize("given", [LowerPow2ToMul, LowerPow2ToMul(), PassManager([LowerPow2ToMul()])])
def test_a_right_pass_fires_and_passes(given, sketch):
    plan, _, verdict = judged(given, _stack((2, 3), ["nn.Linear(3, 2)"], "<v0>(<v1>) ** 2"), sketch)
    assert (plan.ir_names, verdict.status, verdict.fired) == ("tico", Status.PASSED, True)


def test_a_wrong_pass_is_caught_with_a_reproducer():
    plan, case, verdict = judged(DropBias)
    assert verdict.mismatch.symptom is Symptom.VALUE
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)


def test_views_are_reshapes_by_the_time_that_a_pass_sees_them():
    program = _stack((2, 6), ["nn.Tanh()"], "<v0>(<v1>).view(3, 4).view(4, 3)")
    assert judged(RemoveRedundantReshapePattern4, program)[2].fired
    assert not judged(RemoveRedundantReshapePattern4, program, after=())[2].fired


def test_what_tico_doesn_t_support_is_a_refusal():
    assert judged(Declines)[2].status is Status.SKIPPED
