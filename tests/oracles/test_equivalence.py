"""Each oracle fails on the fault that it is for, and none on rounding."""

import copy
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn

import fxlab

X = torch.tensor([[0.3, -1.7, 2.5], [0.0, 4.0, -0.6]])
NOISE = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
SHARED = torch.ones(3)
NAN, INF = float("nan"), float("inf")


def checked(x):
    torch._check(x.numel() > 100)
    return x + 1


def quantized(x):
    return torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)


def written(x):
    x.add_(1)
    return x * 2


def attend(x, fill=-1e9):
    keep = torch.ones(len(x), len(x)).tril()
    return (x @ x.T / 8 + (1 - keep) * fill).softmax(-1) @ x


def leaves_float64(x):
    torch.set_default_dtype(torch.float64)
    return -x


def adds_its_own_row(x):
    doubled = x * 2
    return doubled.add_(doubled[:1].expand(2, 3))


def upcast_norm(x):
    wide = x.float()
    return (wide * wide.pow(2).mean(-1, keepdim=True).rsqrt()).to(x.dtype)


@dataclass
class Output:
    logits: torch.Tensor


FAULTS = {
    **{
        f"a slight error under a mask of {fill:g}": (
            "values",
            partial(attend, fill=fill),
            lambda x, fill=fill: attend(x, fill) * 1.001,
            NOISE,
        )
        for fill in (-1e4, -1e9, torch.finfo(torch.float32).min)
    },
    "an integer beside an underflow": (
        "values",
        lambda x: (attend(x), x.argmax()),
        lambda x: (attend(x), x.argmax() + 1),
        NOISE,
    ),
    "an error beside an overflow": ("values", lambda x: (x * 40).exp(), lambda x: (x * 40).exp().clamp_min(1), X),
    "the graph's own overflow": ("values", lambda x: x + 1, lambda x: x * 1e30 * 1e30, X),
    "the graph's own underflow": ("values", lambda x: x + 1, lambda x: ((x - 2000).exp(), x + 9)[1], X),
    "small results of the wrong sign": ("values", lambda x: x * 1e-9, lambda x: x * -1e-9, X),
    "a write that overlaps its operand": ("values", lambda x: x * 2 + x[:1] * 2, adds_its_own_row, X),
    "an error after a division by itself": ("values", lambda x: x // x, lambda x: -(x // x), NOISE),
    "a field of a dataclass": ("values", lambda x: Output(x * 1), lambda x: Output(-x), X),
    "a softmax without its maximum": (
        "accuracy",
        lambda x: x.softmax(1),
        lambda x: x.exp() / x.exp().sum(1, keepdim=True),
        X * 50,
    ),
    "a norm without its upcast": (
        "accuracy",
        upcast_norm,
        lambda x: x * x.pow(2).mean(-1, keepdim=True).rsqrt(),
        (X * 200).half(),
    ),
    "a sum that swallows its operand": ("accuracy", lambda x: x * 1, lambda x: (x + 1e9) - 1e9, X),
    "a variance that cancels": (
        "accuracy",
        lambda x: x.var(correction=0),
        lambda x: (x * x).mean() - x.mean() ** 2,
        NOISE + 1e4,
    ),
    "a default dtype left behind": ("globals", torch.neg, leaves_float64, X),
    "a wrong constant": ("values", lambda x: x * 2, lambda x: x * 2.001, X),
    "an integer off by one": ("values", lambda x: x // 2, lambda x: (x / 2).long(), torch.tensor([-3, 2**40])),
    "a lost NaN": ("values", lambda x: x * 0, torch.zeros_like, torch.tensor([NAN, 1.0])),
    "a lost 0/0": ("values", lambda x: x / x, torch.ones_like, X),
    "a comparison at a tie": ("values", lambda x: x > 0, lambda x: x >= 0, X),
    "rounding halves up": ("values", torch.round, lambda x: (x + 0.5).floor(), X),
    "a dropped cast": ("values", lambda x: x.half().float(), torch.clone, NOISE),
    "arithmetic in half": ("values", lambda x: x * x, lambda x: (x.half() * x.half()).float(), NOISE),
    "an error beside a mask": ("values", lambda x: x.masked_fill(x > 3, -INF).exp(), torch.exp, X),
    "another dtype": ("structure", lambda x: x + 1, lambda x: x.double() + 1, X),
    "another shape": ("structure", lambda x: x.sum(0), lambda x: x.sum(0, keepdim=True), X),
    "a tuple for a dict": ("structure", lambda x: {"y": -x}, lambda x: (-x,), X),
    "a tuple for a list": ("structure", lambda x: [-x], lambda x: (-x,), X),
    "a lost write": ("state", written, lambda x: (x + 1) * 2, X),
    "an input handed back": ("aliasing", torch.clone, lambda x: x, X),
    "a copy for a view": ("aliasing", lambda x: x[0], lambda x: x[0].clone(), X),
    "merged outputs": ("aliasing", lambda x: (-x, -x), lambda x: (-x,) * 2, X),
    "a constant handed out": ("aliasing", lambda x: torch.ones(3), lambda x: SHARED, X),
    "frozen noise": ("randomness", lambda x: x + torch.rand(3), lambda x: x + 0.5, X),
    "a draw on other strides, with another rate": (
        "values",
        lambda x: torch.empty_like(x.t()).uniform_(0, 1),
        lambda x: torch.empty_like(x.t().contiguous()).uniform_(0, 2),
        NOISE,
    ),
    "a draw that has lost its operand": (
        "values",
        lambda x: torch.rand_like(x.t()),
        lambda x: torch.rand(x.t().shape),
        NOISE,
    ),
    "a dropped check": ("checks", checked, lambda x: x + 1, X),
}
EXTRAS = {
    "strides": (lambda x: x.t().clone(), lambda x: x.t().contiguous()),
    "bitwise": (lambda x: 0 - x, lambda x: -x),
    "gradients": (lambda x: x * x, lambda x: x * x.detach()),
}
HARMLESS = {
    "reassociation": (lambda x: (x @ x) @ x, lambda x: x @ (x @ x), NOISE),
    "reassociation in bfloat16": (lambda x: (x @ x) @ x, lambda x: x @ (x @ x), NOISE.bfloat16()),
    "cancellation": (lambda x: 1 / ((x + 0.1) - x - 0.1), lambda x: 1 / (x - x), NOISE),
    "floor of a rounding": (lambda x: (x / 49).floor(), lambda x: (x * (1 / 49)).floor(), torch.arange(999.0).double()),
    "a mask of a rounding": (lambda x: x[x / 49 * 49 == x], torch.clone, torch.arange(99.0).double()),
    "more precision": (lambda x: x.exp().cumsum(0), lambda x: x.float().exp().cumsum(0).half(), NOISE.half()),
    "an overflow": (lambda x: x * 1e30 * 1e30 / 1e30, lambda x: x * 1e30, X),
    "an underflow": (lambda x: (x * 200).softmax(1).log(), lambda x: (x * 200).log_softmax(1), X),
    "reassociated infinities": (lambda x: x * (2 - 1), lambda x: x * 2 - x, torch.tensor([INF, 1.0])),
    "the sign of a zero": (lambda x: 1 / (0 - x), lambda x: 1 / -x, X),
    "the sign of a NaN": (lambda x: X.copysign(-x), lambda x: X.copysign(x * -1), X.sqrt()),
    "the bits of a NaN": (lambda x: (x + 1).view(torch.int16), lambda x: (-(-1 - x)).view(torch.int16), X.sqrt()),
    "a NaN in half of a wider float": (
        lambda x: (-x).view(torch.float64),
        lambda x: (x * -1).view(torch.float64),
        NOISE.log(),
    ),
    "rounding under dropout": (
        lambda x: torch.dropout(x @ x @ x, 0.5, True),
        lambda x: torch.dropout(x @ (x @ x), 0.5, True),
        NOISE,
    ),
    "dropout on other strides": (
        lambda x: torch.dropout(x.t(), 0.5, True),
        lambda x: torch.dropout(x.t().contiguous(), 0.5, True),
        NOISE,
    ),
    "noise like a tensor with other strides": (
        lambda x: x.t() + torch.rand_like(x.t()),
        lambda x: x.t() + torch.rand_like(x.t().contiguous()),
        NOISE,
    ),
    "a quantized NaN": (quantized, lambda x: quantized(x.nan_to_num(-1e9)), torch.tensor([NAN, 1.0])),
    "halves of one allocation": (lambda x: (-x[0], -x[1]), lambda x: (-x).unbind(), X),
}


@pytest.mark.filterwarnings("ignore:assert_equivalent judged no values")
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_can_be_waived(name):
    kind, reference, faulty, x = FAULTS[name]
    with pytest.raises(fxlab.Counterexample, match=f"^{kind}:"):
        fxlab.assert_equivalent(reference, faulty, (x,))
    fxlab.assert_equivalent(reference, faulty, (x,), allow=kind)
    fxlab.assert_equivalent(reference, reference, (x,))


@pytest.mark.parametrize("name", EXTRAS)
def test_an_optional_oracle_is_off_until_asked_for(name):
    fxlab.assert_equivalent(*EXTRAS[name], (X,))
    with pytest.raises(fxlab.Counterexample, match=f"^{name}:"):
        fxlab.assert_equivalent(*EXTRAS[name], (X,), also=name)


@pytest.mark.filterwarnings("ignore:assert_equivalent judged no values")
@pytest.mark.parametrize("name", HARMLESS)
def test_rounding_is_no_alarm(name):
    reference, rewritten, x = HARMLESS[name]
    fxlab.assert_equivalent(reference, rewritten, (x,))


@pytest.mark.parametrize("name", [name for name, (kind, *_) in FAULTS.items() if kind == "values"])
def test_waiving_accuracy_excuses_no_other_function(name):
    _, reference, faulty, x = FAULTS[name]
    with pytest.raises(fxlab.Counterexample, match="^values:"):
        fxlab.assert_equivalent(reference, faulty, (x,), allow="accuracy")


def test_the_open_bits_of_a_nan_excuse_no_other_element():
    x = torch.tensor([NAN, 1.0])
    with pytest.raises(fxlab.Counterexample, match=r"^values: output at \[1\]"):
        fxlab.assert_equivalent(lambda x: x.abs().view(torch.int32), lambda x: (-x).view(torch.int32), (x,))


def test_the_result_says_how_much_was_judged():
    x = torch.tensor([1.0, 2.0, 3.0, 1e30])
    assert fxlab.assert_equivalent(torch.neg, torch.neg, (x,)).judged_share == 1
    assert fxlab.assert_equivalent(lambda x: x * 1e20 / 1e20, torch.clone, (x,)).judged_share == 0.75
    assert fxlab.assert_equivalent(lambda x: x.neg_().numel(), lambda x: x.mul_(-1).numel(), (x,)).elements == 3 * 5


@pytest.mark.parametrize(
    ("reference", "why"), [(lambda x: x * 1e30 * 1e30 / 1e30 / 1e30, "rounding decides"), (checked, "reference raises")]
)
def test_there_is_a_warning_when_nothing_was_judged(reference, why):
    transformed = checked if reference is checked else torch.zeros_like
    with pytest.warns(UserWarning, match=f"judged no values: .*{why}"):
        assert fxlab.assert_equivalent(reference, transformed, (torch.ones(3),)).judged_share == 0


class Counter(nn.Module):
    def __init__(self, step=1):
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.step = step

    def forward(self, x):
        self.count.add_(self.step)
        return x + 1


def test_written_attributes_are_compared_and_put_back():
    reference, x = Counter(), X.clone()
    fxlab.assert_equivalent(reference, copy.deepcopy(reference), (x,))
    with pytest.raises(fxlab.Counterexample, match="state: attribute count is 0.0, but eager's is 1.0"):
        fxlab.assert_equivalent(reference, Counter(step=0), (x,))
    assert reference.count == 0


def test_a_graph_that_shares_state_with_its_reference_is_judged_fairly():
    reference = Counter()
    fxlab.assert_equivalent(reference, torch.export.export(reference, (X,)).module(), (X,))


def test_stale_metadata_is_unhealthy():
    gm = torch.fx.symbolic_trace(nn.ReLU())
    list(gm.graph.nodes)[1].meta["val"] = torch.empty(7)
    with pytest.raises(fxlab.Counterexample, match=r"health: .*\[7\]"):
        fxlab.assert_equivalent(nn.ReLU(), gm, (X,))


def test_an_unknown_oracle_is_refused():
    with pytest.raises(fxlab.UsageError, match="allow doesn't take 'value'; choose from structure, values"):
        fxlab.assert_equivalent(torch.neg, torch.neg, (X,), allow="value")
