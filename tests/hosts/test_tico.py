"""TICO's real passes, with no glue."""

import pytest
import torch

pytest.importorskip("tico")

from tico.passes.decompose_grouped_conv2d import DecomposeGroupedConv2d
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


class Raises(PassBase):
    def __init__(self, error):
        self.error = error

    def call(self, exported_program):
        raise self.error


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


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (NotYetSupportedError("no graph is"), Status.SKIPPED),
        (RuntimeError("a step of 2 is not yet supported"), Status.SKIPPED),
        (NotImplementedError(), Status.SKIPPED),
        (RuntimeError("the step is 2"), Status.FAILED),
    ],
)
def test_what_a_pass_says_that_it_doesn_t_support_is_a_refusal(error, status):
    assert judged(Raises(error))[2].status is status


class CallsTorchWrongly(PassBase):
    def call(self, exported_program):
        torch.ones(2, dtype=torch.int64).softmax(0)


def test_what_torch_doesn_t_support_is_the_pass_s_mistake():
    assert "not implemented" in judged(CallsTorchWrongly)[2].mismatch.message


class RunsOnce(PassBase):
    def call(self, exported_program):
        LowerPow2ToMul().call(exported_program)
        return PassResult(False)


def test_a_pass_may_ask_to_run_once():
    verdict = judged(RunsOnce, _stack((2, 3), ["nn.Tanh()"], "<v0>(<v1>) ** 2"))[2]
    assert (verdict.status, verdict.fired) == (Status.PASSED, True)


def test_a_repeated_pass_finds_metadata_on_the_nodes_that_it_made():
    verdict = judged(DecomposeGroupedConv2d, _stack((1, 4, 3, 3), ["nn.Conv2d(4, 4, 1, groups=2)"], "<v0>(<v1>)"))[2]
    assert (verdict.status, verdict.fired) == (Status.PASSED, True)
