"""A pass answers for its domain, after its set-up passes, and within its tolerance."""

from itertools import islice

import pytest
import torch
import torch.ao.quantization.fx._decomposed

import fxlab
from fxlab import extras
from fxlab.irs.ir import is_symbolic
from fxlab.judge.verdict import Status
from fxlab.search.fixed_programs import _stack
from tests.engine.support import drawn, finding_of, only, reproduce, search_for

FLOAT = {"ir": "fx", "dtypes": [torch.float32], "seed": 0}


def replacing(old, new):
    def rewrite(gm):
        for node in gm.graph.nodes:
            if node.target in (old, old.__name__):
                node.op, node.target = "call_function", new

    return rewrite


def tanh_without_nan(x):
    return torch.tanh(x).nan_to_num()


def tanh_off_by(x, error=1e-3):
    return torch.tanh(x) + error


def sigmoid_as_tanh(x):
    return torch.tanh(x / 2) / 2 + 0.5


@pytest.fixture(autouse=True)
def _brief(effort):
    effort(1)


def test_a_pass_that_is_wrong_on_nan_alone_passes_in_a_finite_domain(effort):
    effort(2)
    lossy, programs = replacing(torch.tanh, tanh_without_nan), only("tanh")
    assert finding_of(lossy, programs, **FLOAT).kind == "values"
    assert not fxlab.check_pass(fxlab.Subject(lossy, finite=True), programs, **FLOAT).outside
    assert finding_of(fxlab.Subject(lossy, finite=True), programs, finite=False, **FLOAT).kind == "values"


def test_a_nan_that_the_program_makes_is_listed_apart(effort):
    effort(1)
    result = fxlab.check_pass(replacing(torch.tanh, tanh_without_nan), only("tanh", "log"), finite=True, **FLOAT)
    (listed,) = result.outside
    assert listed.needs == "a NaN or an infinity"
    assert "log" in listed.source
    assert result.outside_contract >= 1
    assert "not close" in str(reproduce(listed))


def verdict_on(call, subject, **options):
    plan = search_for(fxlab.Subject(subject, **options), ir="fx").plan
    return plan.subject.judge(plan.case(_stack((40,), ["nn.Identity()"], call), plan.irs[0]))


def test_a_nan_beside_a_wrong_number_hides_nothing():
    verdict = verdict_on("torch.tanh(<v0>(<v1>).log())", replacing(torch.tanh, tanh_off_by), finite=True)
    assert verdict.failed
    assert not verdict.mismatch.needs


def test_the_domain_decides_what_is_generated():
    subject = fxlab.Subject(lambda gm: None, static=True, contiguous=True, dtypes=[torch.float16])
    search = search_for(subject, only("add", "tanh", "sum", "item", symbolic=True), ir="fx")
    programs = list(islice(drawn(search), 40))
    leaves = [leaf for program in programs for leaf in program.input_leaves() if leaf.fill == "normal"]
    assert not any(map(is_symbolic, programs))
    assert {leaf.layout for leaf in leaves} == {"contiguous"}
    assert {leaf.type.dtype for leaf in leaves} - {"bool"} == {"float16"}


def test_a_subject_brings_its_own_programs():
    assert set(search_for(fxlab.Subject(lambda gm: None, programs=only("tanh"))).plan.settings.rules) == {"tanh"}


def test_a_set_up_pass_is_never_blamed():
    wrong, right = replacing(torch.tanh, tanh_off_by), replacing(torch.sigmoid, sigmoid_as_tanh)
    call = "torch.tanh(torch.sigmoid(<v0>(<v1>)))"
    assert verdict_on(call, [wrong, right]).failed
    assert verdict_on(call, right, after=[wrong]).status is Status.CAPTURE


def test_a_pass_sees_what_its_set_up_leaves_and_so_does_its_reproducer():
    first, second = replacing(torch.sigmoid, sigmoid_as_tanh), replacing(sigmoid_as_tanh, torch.tanh)
    assert "not close" in str(reproduce(finding_of(second, only("sigmoid"), after=[first], **FLOAT)))


@pytest.mark.parametrize(
    ("tolerance", "fails"),
    [(None, True), (2e-3, False), (1e-4, True), ({"atol": 2e-3}, False), ({"rtol": 2e-3}, True), ({"steps": 9}, True)],
)
def test_a_tolerance_allows_that_much_and_no_more(tolerance, fails):
    verdict = verdict_on("torch.tanh(<v0>(<v1>))", replacing(torch.tanh, tanh_off_by), tolerance=tolerance)
    assert verdict.failed == fails


@pytest.mark.parametrize(("error", "fails"), [(0.09, False), (0.25, True)])
def test_a_tolerance_in_steps_goes_by_the_scale(error, fails):
    call = "torch.fake_quantize_per_tensor_affine(torch.tanh(<v0>(<v1>)), 0.1, 0, -128, 127)"
    shifted = replacing(torch.tanh, lambda x: tanh_off_by(x, error))
    assert verdict_on(call, shifted, tolerance={"steps": 1}).failed == fails


@pytest.mark.parametrize(("lowest", "needs"), [(-128, ""), (2, "a quantized integer outside its limits")])
def test_an_integer_outside_its_limits_is_no_quantized_value(lowest, needs):
    dequantize = "torch.ops.quantized_decomposed.dequantize_per_tensor"
    call = f"torch.tanh({dequantize}(<v0>(<v1>).to(torch.int8), 0.1, 0, {lowest}, 127, torch.int8))"
    verdict = verdict_on(call, replacing(torch.tanh, lambda x: tanh_off_by(x, 1)))
    assert verdict.mismatch.needs == needs


TWICE = "two writes to one element in a single call"


@pytest.mark.parametrize(
    ("write", "needs"),
    [
        ("index_put((torch.tensor([0, 1]),), torch.eye(2))", ""),
        ("index_put((torch.tensor([0, -2]),), torch.eye(2))", TWICE),
        ("index_put((torch.tensor([0, 0]),), torch.eye(2), True)", ""),
        ("index_put((torch.tensor([0, 0]),), torch.ones(()))", ""),
        ("index_copy(1, torch.tensor([1, 0]), torch.eye(2))", ""),
        ("index_copy(1, torch.tensor([1, 1]), torch.eye(2))", TWICE),
        ("scatter(0, torch.tensor([[0, 0]]), torch.eye(2))", ""),
        ("scatter(1, torch.tensor([[0, 0]]), torch.eye(2))", TWICE),
        ("scatter(1, torch.tensor([[0, 0]]), 2.0)", ""),
    ],
)
def test_a_write_whose_result_torch_leaves_open_is_outside_every_domain(write, needs):
    call = f"torch.tanh(<v0>(<v1>).flatten()[:4].view(2, 2).{write})"
    assert verdict_on(call, replacing(torch.tanh, lambda x: tanh_off_by(x, 1))).mismatch.needs == needs


@pytest.mark.parametrize(("dtype", "is_outside"), [("float16", False), ("int8", True)])
def test_so_is_a_dtype_that_eager_ignores(dtype, is_outside):
    dequantize = "torch.ops.quantized_decomposed.dequantize_per_tensor"
    call = (
        f"torch.tanh({dequantize}(<v0>(<v1>).to(torch.int8), 0.1, 0, -128, 127, torch.int8, out_dtype=torch.{dtype}))"
    )
    assert bool(verdict_on(call, replacing(torch.tanh, lambda x: x.double())).mismatch.needs) == is_outside


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tolerance": -1}, "tolerance takes a number"),
        ({"tolerance": "step=1"}, "rtol, atol and steps"),
        ({"tolerance": float("nan")}, "finite"),
        ({"finite": "yes"}, "True, False or None"),
        ({"dtypes": ["float33"]}, "dtypes takes some of .*float32"),
        ({"dtypes": []}, "got none"),
        ({"after": [3]}, "isn't callable"),
    ],
)
def test_a_wrong_contract_names_the_cause(options, complaint):
    with pytest.raises(fxlab.UsageError, match=complaint):
        fxlab.check_pass(lambda gm: None, **options)


@pytest.mark.parametrize(
    ("subject", "ir", "extra"), [(print, "edge", "executorch"), ("executorch.exir.passes:A", None, "executorch")]
)
def test_a_missing_extra_is_one_line_that_names_what_to_install(subject, ir, extra, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(fxlab.UsageError, match=rf"^[^\n]*pip install 'fxlab\[{extra}\]'$"):
        fxlab.check_pass(subject, ir=ir)


def test_an_ir_that_is_named_twice_is_drawn_twice():
    names = [ir.name for ir in search_for(fxlab.Subject(lambda gm: None, irs=["fx", "aten", "fx"])).plan.irs]
    assert names.count("fx") == 2 * names.count("aten")
