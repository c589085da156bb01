"""The user's own example is judged exactly as it was given, and nothing excuses a failure on it."""

import re

import pytest
import torch
from torch import nn
from torch.export import Dim, export

import fxlab
from fxgen.calls.arguments import is_invalid
from fxgen.program.parsing import parse
from fxlab.findings.baseline import accept
from fxlab.search.fixed_programs import _stack
from tests.engine.support import judged, reproduce, result_after, search_for

aten = torch.ops.aten


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, other=None):
        return self.function(x, other)


def as_given(subject, example, **options):
    """The result of judging the example, and nothing else."""
    return result_after(search_for(subject, around=example, **options), 1)


def on_each(target, edit):
    def run(gm):
        for module in (module for module in gm.modules() if isinstance(module, torch.fx.GraphModule)):
            for node in module.graph.find_nodes(op="call_function", target=target):
                edit(node)

    return run


def becomes(old, new):
    return on_each(old, lambda node: setattr(node, "target", new))


def looping(x, _):
    """A program's `map` goes over only one tensor."""
    return torch._higher_order_ops.map(lambda rows: rows[0].neg() + rows[1], [x, x * 2])


def test_one_that_can_not_be_imported_is_judged_too():
    example = export(Calling(looping), (torch.ones(2, 3),))
    (finding,) = as_given(becomes(aten.neg.default, aten.abs.default), example).findings
    assert finding.kind == "values" and "your own example" in finding.caveat
    result = as_given(becomes(aten.neg.default, aten.negative.default), example)
    assert result.fired and not result.inconclusive
    assert "judged as given, and the pass fired; it can't be imported" in str(result.scope)


def test_a_loop_can_be_captured_again_after_it_has_run_in_eager():
    def repeating(x, _):
        return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.neg()), (torch.tensor(0), x))[1]

    example = Calling(repeating), (torch.ones(2),)
    (finding,) = as_given(becomes(aten.neg.default, aten.abs.default), example, ir="export").findings
    assert finding.kind == "values"


def test_its_own_values_count_and_such_a_finding_can_be_accepted(tmp_path, monkeypatch):
    monkeypatch.setenv("FXLAB_BASELINE", str(tmp_path / "baseline"))
    subject = fxlab.Subject(becomes(torch.neg, lambda x: -x.clamp(max=1e20)), name="clamps")
    example = Calling(lambda x, _: torch.neg(x)), (torch.tensor([1e30]),)
    options = {"ir": "fx", "around": example, "budget": 0.2, "finite": True, "dtypes": ["float32"], "seed": 0}
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(subject, **options)
    accept(caught.value.result.findings[:1], tmp_path / "baseline")
    result = fxlab.check_pass(subject, **options, min_fired=0)
    assert result.accepted and not (result.no_longer_shown or result.notices)


def test_its_dynamic_sizes_stay_dynamic_in_a_static_domain():
    def bake(node):
        node.target, node.args = lambda x: x.sum() / 4, node.args

    example = export(Calling(lambda x, _: x.mean()), (torch.ones(4),), dynamic_shapes=({0: Dim("n", max=64)},))
    (finding,) = as_given(fxlab.Subject(on_each(aten.mean.default, bake), static=True), example).findings
    assert finding.kind == "sizes"
    result = as_given(fxlab.Subject(on_each(aten.mean.default, lambda node: None), static=True), example)
    assert "fixed its dynamic sizes" in result.scope.examples[0]


def test_its_none_stays_an_input():
    def reads_every_input(gm):
        for node in gm.graph.find_nodes(op="placeholder"):
            assert node.meta["val"].dim() >= 0

    (finding,) = as_given(reads_every_input, (Calling(lambda x, _: x.neg()), (torch.ones(2), None))).findings
    assert "NoneType" in finding.message


def refuse(node):
    raise NotImplementedError


@pytest.mark.parametrize("contract", [{"refusals": NotImplementedError}, {"precondition": lambda gm: False}])
def test_no_contract_lets_the_pass_refuse_it(contract):
    subject = fxlab.Subject(on_each(torch.neg, refuse), **contract)
    with pytest.raises(fxlab.Counterexample) as caught:
        example = Calling(lambda x, _: torch.neg(x.sin())), (torch.ones(2),)
        fxlab.check_pass(subject, ir="fx", around=example, budget=0.01)
    (finding,) = caught.value.result.findings
    assert finding.operators == 1 and isinstance(reproduce(finding), NotImplementedError)


def test_one_that_can_be_neither_imported_nor_judged_is_an_error():
    with pytest.raises(fxlab.UsageError, match="not judged as given: eager raises ZeroDivisionError"):
        as_given(on_each(torch.neg, refuse), (Calling(lambda x, _: 1 / 0), (torch.ones(2),)))


def attention(*shapes):
    inputs = [torch.randn(shape) for shape in shapes]
    inputs[0][0, 0, 0, 0] = torch.nan
    return Calling(lambda x, pair: nn.functional.scaled_dot_product_attention(x, *pair)), (inputs[0], inputs[1:])


def reference(query, key, value):
    return aten._scaled_dot_product_attention_math(query, key, value)[0]


def test_an_element_on_which_torch_s_kernels_disagree_is_left_unjudged():
    example = attention(*[(1, 2, 2, 8)] * 3)
    result = as_given(becomes(aten.scaled_dot_product_attention.default, reference), example)
    assert result.fired and not result.findings and 0.4 < result.judged_share < 1


@pytest.mark.parametrize("keys", ["x, x[:, :, :7]", "x[:0], x[:0]"])
def test_a_call_that_only_some_kernels_accept_is_no_finding(keys):
    code = f"F.scaled_dot_product_attention(x, {keys})"
    program = _stack((3, 2, 8, 8), ["nn.Identity()"], re.sub(r"\bx\b", "<v0>(<v1>)", code))
    subject = becomes(nn.functional.scaled_dot_product_attention, reference)
    assert judged(subject, program, ir="fx")[2].mismatch.exemption == "kernels-disagree"
    assert not judged(subject, program, ir="fx", also=("kernels-disagree",))[2].mismatch.exemption


def test_a_wrong_attention_still_is_one():
    def unscaled(query, key, value):
        return aten._scaled_dot_product_attention_math(query, key, value, scale=1.0)[0]

    example = attention(*[(1, 2, 2, 8)] * 3)
    assert as_given(becomes(aten.scaled_dot_product_attention.default, unscaled), example).findings


@pytest.mark.parametrize(
    ("arguments", "invalid"),
    [("0.5, 0, -128, 127", False), ("0.5, 0, 2, 1", True), ("0.5, 200, -128, 127", True), ("0.0, 0, -128, 127", True)],
)
def test_no_variation_breaks_an_operator_s_own_terms(arguments, invalid):
    assert is_invalid(parse(f"torch.fake_quantize_per_tensor_affine(x, {arguments})", ["x"])) == invalid
