"""Each of ExecuTorch's backends calls its passes in its own way, and fxlab does the same."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch

pytest.importorskip("executorch")

from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.pass_base import ExportPass

from fxlab.errors import UsageError
from fxlab.extras import import_preamble
from fxlab.findings.pipeline import as_the_pipeline_meets_it
from fxlab.findings.replaying import restored, stored
from fxlab.findings.shrinking import shrunk
from fxlab.judge.verdict import Status
from fxlab.oracles.mismatch import Symptom
from fxlab.oracles.tolerance import Tolerance
from fxlab.run import batch, limits
from fxlab.scripts import clean_room
from fxlab.scripts.spelling import Speller
from fxlab.search.fixed_programs import _stack
from fxlab.search.triage import require_that_it_runs
from fxlab.subjects.loading import load_object
from fxlab.subjects.subject import Subject
from tests.engine.support import judged, result_after, run_reproducer, search_for

pytestmark = pytest.mark.filterwarnings("ignore")

ARM, XNNPACK = "executorch.backends.arm._passes", "executorch.backends.xnnpack._passes"
QUALCOMM = "executorch.backends.qualcomm._passes"


@pytest.fixture
def arm():
    pytest.importorskip("tosa_serializer")
    return lambda name: load_object(f"{ARM}:{name}")


def calling(code, shape=(2, 3)):
    return _stack(shape, ["nn.Identity()"], code.replace("x", "<v0>(<v1>)", 1))


class LinearWithoutBias(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        return super().call_operator(op, args[:2] if op == exir_ops.edge.aten.linear.default else args, kwargs, meta)


def test_an_operator_that_the_pass_looks_for_is_kept_whole():
    search = search_for(LinearWithoutBias, seed=0)
    result_after(search, 1)
    assert search.record.whole == {"linear.default"}
    plan, case, untouched = judged(LinearWithoutBias)
    assert not untouched.fired
    whole = replace(case, whole=("linear.default",))
    sketched, verdict = (plan.subject.judge(replace(whole, ir=ir)) for ir in (case.ir.sketch, case.ir))
    assert sketched.mismatch.symptom is verdict.mismatch.symptom is Symptom.VALUE
    assert restored(stored(whole, verdict), lambda program: replace(case, program=program)).whole == whole.whole
    with pytest.raises(AssertionError, match="not close"):
        run_reproducer(plan, whole, verdict)


class NegatesCopies(ExportPass):
    def __init__(self, targets):
        super().__init__()
        self.targets = targets

    def call_operator(self, op, args, kwargs, meta):
        result = super().call_operator(op, args, kwargs, meta)
        return (
            super().call_operator(exir_ops.edge.aten.neg.default, (result,), {}, meta) if op in self.targets else result
        )


@pytest.mark.parametrize(("name", "code"), [("_to_copy", "x.int()"), ("clone", "x.clone() + 1")])
def test_a_pass_that_knows_no_dim_order_gets_aten_s_own_copies(name, code):
    plain = getattr(exir_ops.edge.aten, name).default
    result_after(search := search_for(NegatesCopies({plain}), seed=0), 1)
    plan, case, untouched = judged(NegatesCopies({plain}), calling(code))
    assert not untouched.fired
    case = replace(case, whole=tuple(search.record.whole))
    sketched, verdict = (plan.subject.judge(replace(case, ir=ir)) for ir in (case.ir.sketch, case.ir))
    assert sketched.mismatch.symptom is verdict.mismatch.symptom is Symptom.VALUE
    assert shrunk(plan.subject.judge, case, verdict, plan.settings, case.ir.sketch)[0].whole == case.whole
    with pytest.raises(AssertionError, match="not (close|equal)"):
        run_reproducer(plan, case, verdict)
    both = NegatesCopies({plain, exir_ops.edge.dim_order_ops._to_dim_order_copy.default})
    result_after(search := search_for(both, seed=0), 1)
    assert not search.record.whole


def test_a_reproducer_can_name_the_operators_of_executorch_s_dialects(arm):
    arm("RewriteSlicePass")
    for operator in (exir_ops.edge.aten.add.Tensor, exir_ops.edge.aten.add, exir_ops.backend.tosa.SLICE.default):
        source = (speller := Speller()).spell(operator)
        exec("\n".join(speller.imports), scope := {})
        assert eval(source, scope) is operator


def test_arm_s_own_operators_run_in_its_context(arm):
    _, _, verdict = judged(arm("ExirToTosaPass"), calling("x.erf()"))
    assert (verdict.status, verdict.fired) == (Status.PASSED, True)


def test_a_reproducer_has_that_context_too(arm):
    plan, case, verdict = judged(
        arm("ConvertFullLikeToFullPass"), calling("torch.full_like(x.int(), 2.5, dtype=torch.float32)")
    )
    assert verdict.mismatch.symptom is Symptom.DTYPE
    with pytest.raises(AssertionError, match="has dtype"):
        run_reproducer(plan, case, verdict)


@pytest.mark.parametrize(
    ("name", "program"),
    [("DecomposeLeakyReLUPass", ("F.leaky_relu(x)", ())), ("ConvertInt64OutputOpsToInt32Pass", ("x.argmin(0)",))],
)
def test_a_delegate_may_change_the_types_that_its_device_lacks(arm, name, program):
    _, _, verdict = judged(arm(name), calling(*program))
    assert (verdict.status, verdict.fired) == (Status.PASSED, True)


def test_a_delegate_s_output_may_be_a_number():
    program = calling("x.shape[0] * 2")
    assert judged(f"{QUALCOMM}:DecomposeTan", program)[2].status is Status.PASSED


def test_an_operator_without_a_kernel_is_no_finding(arm):
    _, _, verdict = judged(arm("RewriteSlicePass"), calling("x[1:]"))
    assert verdict.status is Status.SKIPPED and "no kernel on cpu: tosa.CONST_SHAPE" in verdict.reason


def test_the_lines_of_an_arm_pass_are_its_own(arm):
    plan, _, verdict = judged(arm("DecomposeAsinhPass"), calling("x.asinh()"))
    assert plan.aim.main_file.endswith("decompose_asinh_pass.py") and verdict.fired
    assert not any(file.endswith(("pass_base.py", "insert_table_ops.py")) for file in plan.aim.own_files)


def test_a_pass_of_aten_s_operators_is_built_for_that_stage(arm):
    for given, option in ((arm("DecomposeTrilPass"), "tfa_pass"), (f"{QUALCOMM}:ConvertSquareToPow", None)):
        plan = search_for(given).plan
        assert (plan.ir_names, dict(plan.subject.forms[0].options)) == ("export", {option: True} if option else {})


def test_an_operator_that_has_become_metadata_is_outside_the_domain():
    _, _, verdict = judged(f"{XNNPACK}:FuseActivationPass", calling("(x - 2).relu()"))
    assert "XNN_FUSED_ACTIVATION" in verdict.mismatch.needs


def needs_in_the_pipeline(given, program, symptom=Symptom.SUBJECT_RAISES, **options):
    plan, case, verdict = judged(given, program, **options)
    assert verdict.mismatch.symptom is symptom
    return as_the_pipeline_meets_it(plan.subject, plan.subject.judge, [(case, verdict)])[1].mismatch.needs


def test_an_exception_that_earlier_passes_prevent_is_outside_the_domain(arm):
    strided = _stack((1, 2, 4, 4), ["nn.Conv2d(2, 2, 1, stride=2)"], "<v0>(<v1>)")
    assert "Arm's pipeline" in needs_in_the_pipeline(arm("RewriteConvPass"), strided)
    assert not needs_in_the_pipeline(arm("RewriteConvPass"), strided, after=())


def test_so_is_one_that_they_prevent_before_quantization(arm):
    assert "Arm's pipeline" in needs_in_the_pipeline(arm("DecomposeDivPass"), calling("x / 2"), ir="export")


@pytest.mark.parametrize(("code", "needs"), [("x[:0]", "an empty tensor"), ("x[:1]", "")])
def test_a_crash_on_an_empty_tensor_is_outside_the_domain(code, needs, monkeypatch):
    plan = search_for(LinearWithoutBias).plan
    monkeypatch.setattr(batch, "plans", lambda job: [plan])
    monkeypatch.setattr(batch, "sandbox_for", lambda job: SimpleNamespace(run=lambda *_: limits.crash("SIGSEGV")))
    verdict = batch._in_the_sandbox(None, batch.Lane(0, None), plan.case(calling(code), plan.irs[0]))
    assert verdict.mismatch.needs == needs


def test_a_wrong_result_counts_even_if_the_partitioner_keeps_its_graph_back(arm):
    pool = _stack((1, 2, 6, 6), ["nn.Identity()"], "F.max_pool2d(<v0>(<v1>), 2, stride=2, dilation=2)")
    assert not needs_in_the_pipeline(arm("DecomposeMaxPool2dPass"), pool, Symptom.VALUE)


def test_an_exception_that_the_pipeline_meets_is_a_finding():
    layers = _stack((2, 2, 3), ["nn.Linear(3, 3)", "nn.BatchNorm1d(2)"], "<v0>(<v1>)")
    plan, case, _ = judged(f"{XNNPACK}:FuseBatchNormPass", layers)
    whole = replace(case, whole=("linear.default",))
    verdict = plan.subject.judge(whole)
    assert verdict.mismatch.symptom is Symptom.SUBJECT_RAISES
    assert as_the_pipeline_meets_it(plan.subject, plan.subject.judge, [(whole, verdict)]) == (whole, verdict)


def test_a_pass_that_is_in_no_pipeline_answers_for_its_exceptions(arm):
    class Fussy(arm("ArmPass")):
        _passes_required_after = set()

        def call(self, graph_module):
            raise KeyError("val")

    assert not needs_in_the_pipeline(Fussy, None)


@pytest.mark.parametrize("module", ["cadence.aot.reorder_ops", "transforms.fuse_conv_with_clamp"])
def test_a_reproducer_can_import_a_module_that_needs_another_first(module):
    name = f"executorch.backends.{module}"
    assert clean_room.ending_of("\n".join([*import_preamble(name), f"from {name} import *"])) == [clean_room.PASSES]


def test_a_sketch_says_where_its_nodes_came_from():
    _, case, _ = judged(ExportPass)

    def origins(ir):
        calls = [node for node in ir.capture(case.program, "cpu", True).graph.graph.nodes if node.op == "call_function"]
        return [(node.meta["torch_fn"][1], [*node.meta["nn_module_stack"].values()][-1]) for node in calls]

    assert origins(case.ir.sketch) == origins(case.ir)
    assert torch.nn.Linear.__module__ in origins(case.ir)[0][1][1]


def test_a_pass_that_to_edge_runs_is_checked_before_it():
    plan, _, verdict = judged("executorch.exir.passes:ScalarToTensorPass", calling("x + 2"))
    assert (plan.ir_names, verdict.fired) == ("export, core", True)


def test_a_refusal_may_be_worded_in_a_torch_check():
    class Checks(ExportPass):
        def __init__(self, words):
            super().__init__()
            self.words = words

        def call(self, graph_module):
            torch._check(False, lambda: self.words)

    assert judged(Checks("this is not supported"))[2].status is Status.SKIPPED
    assert judged(Checks("Expect x to be parameter, buffer, or constant"))[2].status is Status.SKIPPED
    assert judged(Checks("Missing out variants: {'my::op'}"))[2].status is Status.SKIPPED
    assert judged(Checks("the sizes differ"))[2].status is Status.FAILED


def test_a_released_pass_that_raises_on_any_graph_needs_setting_up():
    plan, case, verdict = judged("executorch.exir.passes:MemoryPlanningPass", after=())
    assert verdict.failed
    require_that_it_runs(plan, plan.subject.judge, case, verdict)  # it was named, so the failure stands
    with pytest.raises(UsageError, match=r"on any graph, the pass raises KeyError: 'spec'.*--after"):
        require_that_it_runs(replace(plan, in_a_package=True), plan.subject.judge, case, verdict)


def test_one_that_raises_on_some_graphs_does_not(arm):
    strided = _stack((1, 2, 4, 4), ["nn.Conv2d(2, 2, 1, stride=2)"], "<v0>(<v1>)")
    plan, case, verdict = judged(arm("RewriteConvPass"), strided)
    assert verdict.mismatch.symptom is Symptom.SUBJECT_RAISES
    require_that_it_runs(replace(plan, in_a_package=True), plan.subject.judge, case, verdict)


class NegatesAsFloat(ExportPass):
    def __init__(self, error):
        super().__init__()
        self.error = error

    def call_operator(self, op, args, kwargs, meta):
        call, cast = super().call_operator, exir_ops.edge.aten._to_copy.default
        if op != exir_ops.edge.aten.neg.default:
            return call(op, args, kwargs, meta)
        negated = call(op, (call(cast, args, {"dtype": torch.float32}, meta),), {}, meta)
        shifted = call(exir_ops.edge.aten.add.Scalar, (negated, self.error), {}, meta)
        return call(cast, (shifted,), {"dtype": torch.int64}, meta)


def test_a_large_integer_excuses_no_wrong_value():
    program = _stack((4, 4), ["nn.Identity()"], "-<v0>(<v1>)", "int64")
    mismatch = judged(NegatesAsFloat(0), program)[2].mismatch
    assert (mismatch.symptom, mismatch.exemption) == (Symptom.VALUE, "")


@pytest.mark.parametrize(("also", "exemption"), [((), "wide-integer"), (("wide-integer",), "")])
def test_unless_the_host_declares_that_it_has_no_int64(also, exemption):
    program = _stack((4, 4), ["nn.Identity()"], "<v0>(<v1>) + 1", "int64")
    assert judged(f"{QUALCOMM}:I64toI32", program, also=also)[2].mismatch.exemption == exemption


def test_a_mask_is_no_huge_integer():
    program = _stack((4, 4), ["nn.Identity()"], "-<v0>(<v1>).long()", "bool")
    mismatch = judged(NegatesAsFloat(1), program)[2].mismatch
    assert (mismatch.symptom, mismatch.needs) == (Symptom.VALUE, "")


@pytest.mark.parametrize(
    ("name", "code", "domain", "needs"),
    [
        ("Raises", "x[:0].neg()", {}, "an empty tensor"),
        ("Raises", "x[:1].neg()", {}, ""),
        ("Raises", "x[:0].neg()", {"static": False}, ""),
        ("DropEmptyInputs", "x[:0].neg()", {}, "an empty tensor"),
    ],
)
def test_a_failure_that_needs_an_empty_tensor_is_outside_the_domain(name, code, domain, needs):
    raises = type(name, (ExportPass,), {"call": lambda self, graph_module: [][0]})
    assert judged(raises, calling(code), **domain)[2].mismatch.needs == needs


class TagsAndDrops(ExportPass):
    def call(self, graph_module):
        for node in graph_module.graph.find_nodes(op="call_function", target=exir_ops.edge.aten.neg.default):
            node.args[0].meta["touched"] = True
            node.replace_all_uses_with(node.args[0])
            graph_module.graph.erase_node(node)


@pytest.mark.parametrize("code", ["x.neg()", "torch.cat([x.neg(), torch.ones(0, 3)])"])
def test_neither_a_key_of_metadata_nor_an_empty_tensor_excuses_a_wrong_value(code):
    mismatch = judged(TagsAndDrops, calling(code))[2].mismatch
    assert (mismatch.symptom, mismatch.exemption) == (Symptom.VALUE, "")


@pytest.mark.parametrize("name", ["DynamicSymAssertPass", "InplacePass", "DecomposeRoll"])
def test_a_name_changes_no_contract(name):
    plain, named = (search_for(type(each, (TagsAndDrops,), {}), ir="export").plan for each in ("Plain", name))
    assert (named.subject.contract, named.settings.symbolic) == (plain.subject.contract, plain.settings.symbolic)


def test_a_result_counts_each_exemption_and_none_of_their_firings():
    search = search_for(f"{XNNPACK}:FuseActivationPass")
    search.check(search.plan.case(calling("(x - 2).relu()"), search.plan.irs[0]))
    assert (search.result.fired, search.result.exemptions) == (0, {"backend-metadata": 1})
    assert "under the exemption backend-metadata" in search.result.inconclusive


def test_the_search_is_told_which_edge_operators_were_rewritten(arm):
    assert judged(arm("DecomposeAsinhPass"), calling("x.asinh()"))[2].rewritten == ("asinh",)


@pytest.mark.parametrize(
    ("name", "ir"),
    [
        (f"{QUALCOMM}:AnnotateStack", "edge"),  # it names only ATen's operators
        (f"{QUALCOMM}:DecomposeRoll", "export"),  # it names none
        (f"{QUALCOMM}:DecomposeMaxPool3d", "export"),  # and this runs at both stages too
        (f"{ARM}:DecomposeWhereScalarOtherPass", "export"),  # it names both kinds
        (f"{ARM}:DecomposeRoundPass", "edge"),
    ],
)
def test_a_backend_s_manager_says_at_which_stage_a_pass_runs(arm, name, ir):
    assert search_for(name).plan.ir_names == ir


@pytest.mark.parametrize(
    ("name", "symbolic", "masks"),
    [
        ("RemoveGraphAssertsPass", True, False),
        ("RewriteBoolBitwiseToLogicalPass", False, True),
        ("DecomposeAsinhPass", False, False),
    ],
)
def test_the_default_domain_has_what_a_pass_is_for(arm, name, symbolic, masks):
    given = f"executorch.exir.passes.remove_graph_asserts_pass:{name}" if symbolic else arm(name)
    plan = search_for(given).plan
    settings = plan.settings_for(plan.irs[0])
    assert (settings.symbolic, "bool" in settings.dtypes) == (symbolic, masks)
    narrowed = search_for(given, static=True, dtypes=("float32",)).plan.settings
    assert (narrowed.symbolic, narrowed.dtypes) == (False, ("float32",))


def test_an_optional_pass_is_switched_on():
    class Optional(ExportPass):
        def __init__(self, enabled=False):
            super().__init__()

    assert dict(search_for(Optional).plan.subject.forms[0].options) == {"enabled": True}
    assert dict(search_for(partial(Optional, enabled=False)).plan.subject.forms[0].options) == {"enabled": False}


QUANTIZE = "torch.ops.quantized_decomposed.quantize_per_{}.default({}, -128, 127, torch.int8)"
PER_CHANNEL = "{}, torch.ones(2), torch.zeros(2, dtype=torch.int64), 0"
WEIGHT = QUANTIZE.replace("quantize_per", "dequantize_per").format(
    "channel", "torch.ones(3, 3, 1, dtype=torch.int8), torch.ones(3), torch.zeros(3, dtype=torch.int64), {}"
)


@pytest.mark.parametrize(
    ("code", "needs"),
    [
        (QUANTIZE.format("tensor", "x, 0.5, 0"), ""),
        (QUANTIZE.format("channel", PER_CHANNEL.format("x")), "an activation that is quantized per channel"),
        ("x + " + QUANTIZE.format("channel", PER_CHANNEL.format("torch.ones(2, 3)")), ""),
        (f"F.conv1d(x.T[None], {WEIGHT.format(0)})", ""),
        (f"F.conv_transpose1d(x.T[None], {WEIGHT.format(1)})", ""),
        (f"F.conv1d(x.T[None], {WEIGHT.format(1)})", "a weight whose scales are not per output channel"),
    ],
)
def test_an_exception_on_what_no_quantizer_leaves_is_outside_the_domain(code, needs):
    raises = type("Raises", (ExportPass,), {"call": lambda self, graph_module: [][0]})
    assert judged(raises, calling(code))[2].mismatch.needs == needs
    assert not judged(Subject(raises, precondition=lambda gm: True), calling(code))[2].mismatch.needs


def test_quantization_that_has_become_metadata_is_outside_the_domain(arm):
    def observed(code):
        quantized = QUANTIZE.format("tensor", f"{code}, 0.5, 0")
        return QUANTIZE.replace("quantize_per", "dequantize_per").format("tensor", f"{quantized}, 0.5, 0")

    program = calling(observed(f"F.elu({observed('x')}, 2.5)"))
    for given, needs in ((f"{QUALCOMM}:FoldQDQ", "ignores its scales"), (arm("ConvertELUParamsPass"), "meta[")):
        assert needs in judged(given, program, tolerance=Tolerance())[2].mismatch.needs


def test_a_pass_that_reads_specs_gets_them():
    given = "executorch.exir.passes.replace_view_copy_with_view_pass:ReplaceViewCopyWithViewPass"
    program = calling("x.view(6).view(3, 2).relu()")
    verdict = judged(given, program)[2]
    assert verdict.status is Status.PASSED and verdict.fired
    assert "spec" in judged(Subject(load_object(given), after=[]), calling("x.view(6).relu()"))[2].mismatch.message
    assert not search_for("executorch.exir.passes.spec_prop_pass:SpecPropPass").plan.subject.setup


ALONG, REAL = "works along a dimension", "on booleans"


@pytest.mark.parametrize(
    ("code", "shape", "needs"),
    [
        ("x.cumsum(0)", (), ALONG),
        ("x.any()", (), ALONG),
        ("x.cumsum(0)", (1,), ""),
        ("x.unsqueeze(0)", (), ""),
        ("x.exp()", (), ""),
        ("x.gt(0).cosh()", (2,), REAL),
        ("x.gt(0) * 0.5", (2,), ""),
        ("x.gt(0).float().cosh()", (2,), ""),
        ("x.int().cosh()", (2,), ""),
    ],
)
def test_an_exception_on_a_call_that_nobody_writes_is_outside_the_domain(code, shape, needs):
    raises = type("Raises", (ExportPass,), {"call": lambda self, graph_module: [][0]})
    found = judged(raises, calling(code, shape))[2].mismatch.needs
    assert needs in found and bool(found) == bool(needs)
    assert not judged(Subject(raises, precondition=lambda gm: True), calling(code, shape))[2].mismatch.needs


def test_a_wrong_value_on_such_a_call_still_counts():
    program = _stack((), ["nn.Identity()"], "-<v0>(<v1>).cumsum(0)", "int64")
    mismatch = judged(NegatesAsFloat(1), program)[2].mismatch
    assert (mismatch.symptom, mismatch.needs) == (Symptom.VALUE, "")


def test_a_collision_that_only_unlifting_meets_is_outside_the_domain():
    program = _stack((2, 3, 5, 5), ["nn.Conv2d(3, 3, 2)", "nn.BatchNorm2d(3)"], "<v0>(<v1>)")
    first, *others = sorted(program.leaves, key=lambda leaf: leaf.kind != "layer")
    named = replace(program, leaves=(replace(first, name="_param_constant0"), *others))
    fusion = "executorch.backends.transforms.fuse_batch_norm_with_conv:FuseBatchNormWithConvPass"
    mismatch = judged(fusion, named)[2].mismatch
    assert "unlifting" in mismatch.message and "named like" in mismatch.needs
    raises = type("Raises", (ExportPass,), {"call": lambda self, graph_module: [][0]})
    assert not judged(raises, named)[2].mismatch.needs


def test_to_edge_s_pipeline_has_the_passes_that_it_adds_itself():
    given = "executorch.exir.passes.remove_mixed_type_operators:RemoveMixedTypeOperators"
    assert "ExecuTorch's pipeline" in needs_in_the_pipeline(given, calling("x / 2"))


@pytest.mark.parametrize(("lowest", "needs"), [(-128, ""), (2, "a quantized integer outside its limits")])
def test_an_operator_that_is_made_of_others_has_limits_too(lowest, needs):
    dequantized = (
        f"torch.ops.torchao.dequantize_affine(x.char(), [2, 3], torch.ones(()), None, torch.int8, {lowest}, 127)"
    )
    assert judged(NegatesAsFloat(1), calling(f"-{dequantized}.long()"))[2].mismatch.needs == needs


def test_before_quantization_an_arm_pass_gets_a_module_that_holds_its_weights(arm):
    shared = _stack((2, 3), ["nn.Linear(3, 3)"], "<v0>(<v0>(<v1>))")
    _, _, verdict = judged(arm("DeduplicateGetAttrPass"), shared)
    assert (verdict.status, verdict.fired) == (Status.PASSED, True)
    with pytest.raises(RuntimeError, match="reciprocal"):
        run_reproducer(*judged(arm("DecomposeDivPass"), calling("x / 2"), ir="export"))


def test_only_a_pass_that_is_about_writes_is_given_any(arm):
    plans = [search_for(arm(name)).plan for name in ("RewriteInplaceArithmeticPass", "DecomposeTrilPass")]
    writes = [plan.settings_for(plan.irs[0]).mutation for plan in plans]
    assert writes == [True, False]


@pytest.mark.parametrize(
    ("words", "status"), [("values cannot be None", Status.SKIPPED), ("bias is None", Status.FAILED)]
)
def test_a_pass_may_say_that_it_needs_an_optional_argument(words, status):
    class Needs(ExportPass):
        def __init__(self, values=None):
            super().__init__()

        def call(self, graph_module):
            raise AssertionError(words)

    assert judged(Needs)[2].status is status
