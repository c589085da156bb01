"""ExecuTorch's real passes, with no glue."""

import operator
import random
from unittest import mock

import pytest
import torch

pytest.importorskip("executorch")

from executorch.backends.transforms.fuse_batch_norm_with_conv import FuseBatchNormWithConvPass
from executorch.backends.xnnpack._passes import FuseBatchNormPass
from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.pass_base import ExportPass
from executorch.exir.pass_manager import ExportedProgramPassManager
from executorch.exir.passes.constant_prop_pass import constant_prop_pass

from fxgen.grow.generation import Focus, random_program
from fxlab.hosts.executorch import edge
from fxlab.judge.verdict import Status
from fxlab.oracles.mismatch import Symptom
from fxlab.search.fixed_programs import _stack
from fxlab.subjects.discovery import passes_in
from tests.engine.support import judged, run_reproducer, search_for

pytestmark = pytest.mark.filterwarnings("ignore")


def normalized(convolution):
    return _stack((2, 3, 5, 5), [f"nn.{convolution}(3, 3, 2)", "nn.BatchNorm2d(3)"], "<v0>(<v1>)")


class TanhAsSigmoid(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        op = exir_ops.edge.aten.sigmoid.default if op == exir_ops.edge.aten.tanh.default else op
        return super().call_operator(op, args, kwargs, meta)


def tanh_as_sigmoid(gm):
    for node in gm.graph.find_nodes(op="call_function", target=exir_ops.edge.aten.tanh.default):
        node.target = exir_ops.edge.aten.sigmoid.default


@pytest.mark.parametrize("sketch", [False, True], ids=["captured", "sketched"])
@pytest.mark.parametrize("given", [FuseBatchNormWithConvPass, FuseBatchNormWithConvPass(None), FuseBatchNormPass])
def test_a_right_fusion_fires_and_passes(given, sketch):
    plan, _, verdict = judged(given, normalized("Conv2d"), sketch)
    assert (plan.ir_names, verdict.status, verdict.fired) == ("edge", Status.PASSED, True)


def test_a_released_bug_is_caught_with_a_reproducer():
    plan, case, verdict = judged(FuseBatchNormWithConvPass, normalized("ConvTranspose2d"))
    assert verdict.mismatch.symptom is Symptom.VALUE
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)


@pytest.mark.parametrize(
    ("given", "ir"),
    [
        (TanhAsSigmoid(), None),
        (tanh_as_sigmoid, "edge"),
        (ExportedProgramPassManager([TanhAsSigmoid()]), None),
    ],
    ids=["instance", "function", "manager"],
)
def test_each_form_is_caught(given, ir):
    assert judged(given, ir=ir)[2].mismatch.symptom is Symptom.VALUE


def test_a_function_of_the_program_is_caught():
    program = _stack((3,), ["nn.Identity()"], "<v0>(<v1>) + torch.rand(3)")
    plan, case, verdict = judged(constant_prop_pass, program)
    assert verdict.mismatch.kind == "randomness"
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, case, verdict)


def operators_in(captured):
    calls = [node.target for node in captured.graph.graph.nodes if node.op == "call_function"]
    return sorted(str(target) for target in calls if target is not operator.getitem)


def test_an_identity_pass_passes_and_most_sketches_have_the_real_operators():
    plan, alike = search_for(ExportPass).plan, 0
    for seed in range(8):
        program = random_program(plan.settings, random.Random(seed), Focus(), 2)
        verdict = plan.subject.judge(plan.case(program, edge.EDGE))
        assert not (verdict.failed or verdict.fired)
        real, sketch = (ir.capture(program, "cpu", lifted=True) for ir in (edge.EDGE, edge.EDGE.sketch))
        alike += operators_in(real) == operators_in(sketch)
    assert alike >= 6


def test_a_kept_capture_is_the_same_program_and_shares_its_module_s_weights():
    program = _stack((2, 3), ["nn.Linear(3, 5)", "nn.LayerNorm(5)"], "<v0>(<v1>) * 2")
    first = edge.EDGE.capture(program, "cpu", lifted=True)
    with mock.patch.object(torch.export, "export", side_effect=AssertionError("captured again")):
        second = edge.EDGE.capture(program, "cpu", lifted=True)
    assert str(second.graph) == str(first.graph)
    assert [node.meta.keys() for node in second.graph.graph.nodes] == [n.meta.keys() for n in first.graph.graph.nodes]
    assert {id(weight) for weight in second.net.parameters()} <= set(map(id, second.graph.state_dict.values()))
    torch.testing.assert_close(second.gm(*second.inputs), first.net(*first.inputs))


def test_a_package_s_passes_are_found_with_their_irs():
    found = {each.name: each for each in passes_in("executorch.backends.transforms")}
    irs = {
        name: search_for(found[name].reference).plan.ir_names
        for name in ("FuseViewCopyTransform", "DecomposeScaledDotProductAttention")
    }
    assert irs == {"FuseViewCopyTransform": "edge", "DecomposeScaledDotProductAttention": "export, core"}
    assert "replace_addmm_mm_with_linear" not in found
    assert len(found) > 20
