"""Programs that are not functional behave as in eager after folding and after splitting."""

import copy
import operator
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fxlab.passes import fold_constants
from tests.passes.folding_support import CAPTURES, Net, X, assert_same, assert_sound, calls, trace

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def counter(m, x):
    before = m.n * 2
    m.n.add_(1)
    return x * before + m.n.sin()


def write_through_view(m, x):
    m.n[1:].unsqueeze(0).mul_(2)
    return x + m.n.exp()


def write_after_a_read(m, x):
    t = m.w * 2
    view, early = t.t(), t.sin()
    t[0].add_(x[0])
    return view.cos() + early


def constant_write_seen_by_a_view(m, x):
    t = m.w * 2
    view = t.t()
    t.add_(1)
    return x + view * 3


def unused_batch_norm(m, x):
    F.batch_norm(x, m.n, m.var, training=True)
    return x + m.n * 2 + m.var * 2


def unused_in_place_method(m, x):
    y = -x
    y.clamp_(min=0)
    return y


def dead_random(m, x):
    torch.rand_like(m.w)
    F.dropout(x, 0.5)
    return torch.randn_like(x)


def out_argument(m, x):
    torch.add(m.n, x[0], out=m.n)
    return x + m.n * 2


def item_assignment(m, x):
    t = m.w * 2
    t.__setitem__(0, t[0] + x[0])  # a Proxy records only this spelling
    return t.sin()


def inplace_flag(m, x):
    F.leaky_relu(m.signed, 0.5, inplace=True)
    return x + m.signed * 2


def write_through_eval_dropout(m, x):
    t = m.w * 2
    F.dropout(t, training=False).add_(x)
    return t.sin()


ON_EVERY_IR = {
    "counter": counter,
    "write_after_a_read": write_after_a_read,
    "unused_batch_norm": unused_batch_norm,
    "returned": lambda m, x: (x + 1, m.w * 2, (m.w * 3).t()[0], (m.w * 4).split(1)[1]),
    "in_place_on_constant": lambda m, x: (m.w * 2).add_(x).sum(),
    "random": lambda m, x: x + torch.rand_like(m.w) + F.dropout(m.w * 2, 0.5) + m.w.sigmoid().bernoulli(),
    "strides": lambda m, x: x.flatten()[:2] + (m.w * 2).t()[1:].as_strided((2,), (1,)) * x[0, 0],
}
ON_TWO_IRS = {
    "write_through_view": write_through_view,
    "constant_write_seen_by_a_view": constant_write_seen_by_a_view,
    "unused_in_place_method": unused_in_place_method,
    "dead_random": dead_random,
    "out_argument": out_argument,
    "item_assignment": item_assignment,
    "inplace_flag": inplace_flag,
    "write_through_eval_dropout": write_through_eval_dropout,
    "instance_norm": lambda m, x: F.instance_norm(x[None], m.n, m.var) + m.n * 2,
    "returned_by_einsum": lambda m, x: torch.einsum("ij->ji", m.w * 2),
    "returned_by_type_as": lambda m, x: (m.w * 2).type_as(x),
    "returned_by_broadcast": lambda m, x: torch.broadcast_tensors(x, m.w * 2)[1],
    "returned_by_conversion": lambda m, x: (m.w * 2).float().contiguous(),
    "random_in_place": lambda m, x: x + (m.w * 2).normal_(),
    "random_activation": lambda m, x: x + F.rrelu(m.w, training=True) + F.gumbel_softmax(m.w),
    "zero_times_infinity": lambda m, x: (x / 0) * (m.w * 0),
}
TORCH_LEVEL = {
    "returned_by_keyword": lambda m, x: torch.transpose(input=m.w * 2, dim0=0, dim1=1),
    "returned_by_attribute": lambda m, x: (m.w * 2).T,
    "returned_by_concatenation": lambda m, x: (x.split(1) + (m.w * 2).split(1))[4],
    "max_norm": lambda m, x: m.w * 2 + F.embedding(m.n.long(), m.w, max_norm=1.0) + x,
    "negative_base": lambda m, x: (-m.w.size(0)) ** x.dim() + x,
    "size_as_receiver": lambda m, x: x + (m.w.shape + x.shape).numel(),
    "attention_dropout": lambda m, x: x + F.scaled_dot_product_attention(m.w, m.w, m.w, dropout_p=0.5),
}
PROGRAMS = {**ON_EVERY_IR, **ON_TWO_IRS, **TORCH_LEVEL}


@pytest.mark.parametrize(
    ("name", "ir"),
    [(name, ir) for name in ON_EVERY_IR for ir in CAPTURES]
    + [(name, ir) for name in ON_TWO_IRS for ir in ("fx", "export")]
    + [(name, "fx") for name in TORCH_LEVEL],
)
def test_behaves_as_eager(name, ir):
    with torch.no_grad():
        assert_sound(Net(PROGRAMS[name], var=torch.ones(3), signed=X.clone()), ir)


@pytest.mark.parametrize(
    ("layer", "body"),
    [
        (nn.Dropout(0.5), lambda m, x: x * m.layer(m.w)),
        (nn.Sequential(nn.Tanh(), nn.RReLU()), lambda m, x: x * m.layer(m.w)),
        (nn.BatchNorm1d(3), lambda m, x: x * m.layer(m.w) + m.layer.running_mean * 2),
        (nn.BatchNorm1d(3), lambda m, x: [m.layer(x), m.layer.running_var * 2][1]),
        (nn.LeakyReLU(0.5, inplace=True), lambda m, x: x + m.layer(m.w) * 2),
        (nn.Identity(), lambda m, x: m.layer(m.w * 2)),
        (nn.Flatten(0), lambda m, x: m.layer(m.w * 2)),
        (nn.MultiheadAttention(3, 1, dropout=0.5), lambda m, x: x + m.layer(m.w, m.w, m.w)[0]),
    ],
)
def test_modules_in_training(layer, body):
    assert_sound(Net(body, layer=layer), "fx")


def test_module_with_a_hook_still_runs_it():
    net, seen = Net(lambda m, x: x + m.layer(m.w), layer=nn.Tanh()), []
    gm = trace(net)
    net.layer.register_forward_hook(lambda *_: seen.append(1))
    assert not fold_constants(gm)
    gm(X)
    assert seen == [1]


@pytest.mark.parametrize("from_numpy", [False, True])
def test_attributes_that_share_memory(from_numpy):
    def body(m, x):
        m.whole.add_(1)
        return x + m.part * 2 + m.n * 2

    array = np.zeros(5, dtype=np.float32)
    whole = torch.from_numpy(array)
    gm = trace(Net(body, whole=whole, part=torch.from_numpy(array[2:]) if from_numpy else whole[2:]))
    assert fold_constants(gm).folded == ("mul_1",)
    assert [gm(torch.zeros(3))[0].item() for _ in range(3)] == [2, 4, 6]


def graph_calling(function, *, use_result):
    """`t = w * 2; r = function(t, x); return x + (r or t).sin()`"""
    graph = torch.fx.Graph()
    x, doubled = graph.placeholder("x"), graph.call_function(torch.mul, (graph.get_attr("w"), 2))
    result = graph.call_function(function, (doubled,) if use_result else (doubled, x))
    graph.output(graph.call_function(torch.add, (x, graph.call_method("sin", (result if use_result else doubled,)))))
    return torch.fx.GraphModule({"w": X.clone()}, graph)


def accumulate(t, x):
    t.add_(x)


def add_noise(t):
    return t + torch.rand(3)


@torch.library.custom_op("fxlab_fold_tests::noisy", mutates_args=())
def noisy(t: torch.Tensor) -> torch.Tensor:
    return add_noise(t)


@torch.library.custom_op("fxlab_fold_tests::python_noise", mutates_args=())
def python_noise(t: torch.Tensor) -> torch.Tensor:
    return t + random.random()


@torch.library.custom_op("fxlab_fold_tests::accumulate", mutates_args=("t",))
def accumulate_op(t: torch.Tensor, x: torch.Tensor) -> None:
    t.add_(x)


@torch.library.custom_op("fxlab_fold_tests::triple", mutates_args=())
def triple(t: torch.Tensor) -> torch.Tensor:
    return t * 3


OPS = torch.ops.fxlab_fold_tests


@pytest.mark.parametrize(
    ("function", "use_result"),
    [
        (accumulate, False),
        (operator.iadd, False),
        (torch.Tensor.add_, False),
        (torch.ops.aten.add_, False),
        (OPS.accumulate.default, False),
        (add_noise, True),
        (OPS.noisy.default, True),
    ],
)
def test_callables_that_write_or_draw(function, use_result):
    gm, before = graph_calling(function, use_result=use_result), torch.get_rng_state()
    fold_constants(gm)
    assert torch.equal(torch.get_rng_state(), before)
    assert_same(gm, graph_calling(function, use_result=use_result))


def test_custom_operator_is_folded_only_if_it_repeats_itself():
    assert "triple_default" in fold_constants(graph_calling(OPS.triple.default, use_result=True)).folded
    assert fold_constants(graph_calling(OPS.python_noise.default, use_result=True)).folded == ("mul",)


def test_child_graph_that_writes_its_own_state_and_its_input():
    def child(m, x):
        m.n.add_(1)
        return x.add_(m.n)

    class Leaves(torch.fx.Tracer):
        proxy_buffer_attributes = True

        def is_leaf_module(self, module, name):
            return True

    net = Net(lambda m, x: x + m.child(m.w * 2) + m.child.n * 2, child=trace(Net(child)))
    reference = copy.deepcopy(net)
    gm = torch.fx.GraphModule(net, Leaves().trace(net))
    assert not fold_constants(gm)
    assert_same(gm, reference)


@pytest.mark.parametrize("ir", ["export", "core"])
def test_cond(ir):
    def body(m, x):
        chosen = torch.cond(m.w.sum() > 0, torch.sin, torch.cos, (m.w,))
        drawn = torch.cond(m.w.sum() > 0, lambda t: torch.rand_like(t), lambda t: t + 1, (m.w,))
        return torch.cond(x.sum() > 0, lambda a, b: a + b, lambda a, b: a * b, (x, m.w.exp())) + chosen + drawn

    folded = assert_sound(Net(body), ir)
    assert calls(folded).count("cond") == 2
    assert "exp" not in calls(folded)


def test_write_inside_a_no_grad_block():
    def body(m, x):
        with torch.no_grad():
            m.n.add_(m.w[0])
        return x + m.n * 2 + m.w.exp()

    assert "exp" not in calls(assert_sound(Net(body), "export"))


def test_dynamo_graph_with_an_autocast_region():
    def function(x):
        table = torch.arange(9.0).reshape(3, 3) / 7
        with torch.autocast("cpu", dtype=torch.bfloat16):
            low = table @ table
        x += table.exp()
        return x + low, low + 1, torch.rand(3)

    results = []

    def backend(gm, _):
        results.append(fold_constants(gm))
        return gm

    assert_same(torch.compile(function, backend=backend, fullgraph=True), function)
    assert "arange" in results[0].folded


def test_failing_check_on_weights_stays_and_a_passing_one_goes():
    def body(m, x):
        torch._assert(m.w.sum() > 0, "negative")
        torch._assert(m.w.min() > 0, "too small")
        return x

    gm = trace(Net(body))
    fold_constants(gm)
    assert calls(gm) == ["_assert"]
    with pytest.raises(AssertionError, match="too small"):
        gm(X)


def test_constant_that_raises_is_left_to_raise_at_run_time():
    gm = trace(Net(lambda m, x: x + (m.w * 2)[5]))
    assert fold_constants(gm).folded == ("mul",)
    with pytest.raises(IndexError):
        gm(X)
